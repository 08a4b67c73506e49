#include "policies/heap/page_cost.h"

/* Stands in until small pages have been timed: 1.5 us a page. */
#define TYPICAL_SMALL (3 * PH_MILLISECOND / 4)

enum {
    /* One dear huge page may be chance, but two start a long streak. Trials then add only one part
     * in this many to the cost of the small pages between them. */
    TRIALS_SHARE = 8,
    FIRST_TRIAL_PERIOD = 4,
    /* If the very first is dear, that is seldom chance. */
    DEAR_START_TRIAL_PERIOD = 16,
    LONGEST_TRIAL_PERIOD = 64,
    SMALL_TRIAL_PERIOD = 16,
    /* A heap that grows by this many chunks is no longer just finding its level. */
    STALLING_TRIAL_PERIOD = 32,
    /* One part in this many of the program's time. */
    UNNOTICED_SHARE = 100,
    SMOOTHING = 8,
};

static uint64_t small_cost(const struct ph_page_cost *cost) {
    return cost->small ? cost->small : TYPICAL_SMALL;
}

bool ph_page_cost_favours_huge(const struct ph_page_cost *cost) {
    /* A huge page goes on saving: in TLB misses, at fork, and when it is released. */
    return cost->huge <= small_cost(cost) * 3 / 2;
}

uint64_t ph_page_cost_of_huge(const struct ph_page_cost *cost, uint64_t first, uint64_t rest) {
    /* The kernel had none to give. Asking holds up other threads' faults, so it counts as dear. */
    const bool was_refused = rest > first && rest > small_cost(cost) / 3;
    return ph_max(first + rest, was_refused ? TRIALS_SHARE * small_cost(cost) : 0);
}

void ph_page_cost_note_huge(struct ph_page_cost *cost, uint64_t time, uint64_t now) {
    /* Not smoothed: cheap and dear pages come in streaks, so the last is the best guide. */
    cost->huge = time;
    cost->huge_at = now;
    cost->dear_streak = ph_page_cost_favours_huge(cost) ? 0 : cost->dear_streak + 1;
    cost->has_been_cheap |= !cost->dear_streak;
}

void ph_page_cost_note_small(struct ph_page_cost *cost, uint64_t time, size_t bytes) {
    const uint64_t known = small_cost(cost);
    /* The cap keeps one sample in which the thread was preempted from swamping the rest. */
    const uint64_t sample = ph_min(time * PH_CHUNK_SIZE / bytes, 2 * known);
    cost->small = (known * (SMOOTHING - 1) + sample) / SMOOTHING;
}

static bool trial_is_due(struct ph_page_cost *cost, size_t chunks, size_t period) {
    cost->since_trial += chunks;
    if (cost->since_trial <= period)
        return false;
    cost->since_trial = 0;
    return true;
}

static size_t dear_trial_period(const struct ph_page_cost *cost) {
    const size_t affordable = TRIALS_SHARE * (cost->huge - small_cost(cost)) / small_cost(cost);
    const size_t first = cost->has_been_cheap ? FIRST_TRIAL_PERIOD : DEAR_START_TRIAL_PERIOD;
    return ph_min(affordable, cost->dear_streak > 1 ? LONGEST_TRIAL_PERIOD : first);
}

bool ph_page_cost_choose_huge(struct ph_page_cost *cost, size_t chunks, uint64_t now) {
    if (!ph_page_cost_favours_huge(cost)) {
        const bool grows_slowly = ph_excess(now, cost->huge_at) / UNNOTICED_SHARE >=
                                  chunks * (cost->huge - small_cost(cost));
        if (!grows_slowly)
            return trial_is_due(cost, chunks, dear_trial_period(cost));
        return !cost->longest_stall || cost->huge <= cost->longest_stall ||
               trial_is_due(cost, chunks, STALLING_TRIAL_PERIOD);
    }
    /* Small pages are worth another look only if it is close, and only a chunk of them. */
    const bool close = cost->huge > small_cost(cost) / 2;
    return !(close && chunks == 1 && trial_is_due(cost, chunks, SMALL_TRIAL_PERIOD));
}
