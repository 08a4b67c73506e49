/* The collector's calls to this library, and the program's callbacks that they lead to. */
#include "shim/libgc/internal.h"

/* The last pause of a cycle calls every mark procedure, and this many take about a millisecond. */
enum { MAX_CALLS_IN_SHORT_PAUSE = 10000 };

PH_THREAD_LOCAL bool ph_libgc_is_in_callback;

PH_DEFINE_HIDDEN_SETTING(gc_notifier *, start_callback, NULL)
PH_DEFINE_HIDDEN_SETTING(gc_listener *, on_collection_event, NULL)
PH_DEFINE_HIDDEN_SETTING(gc_thread_listener *, on_thread_event, NULL)
PH_DEFINE_SETTING(gc_size_listener *, on_heap_resize, NULL)

/* How far the cycle has come. Under the collector's lock. */
static struct progress {
    bool is_marking, has_paused, has_begun_marking, has_ended_marking;
    bool has_stopped_threads; /* in its latest pause */
} progress;

bool ph_libgc_has_listener(void) {
    return on_collection_event != NULL || GC_on_heap_resize != NULL;
}

static void announce(enum gc_event event) {
    gc_listener *tell = on_collection_event;
    if (tell != NULL)
        tell(event);
}

static void announce_once(enum gc_event event, bool *is_announced) {
    if (!*is_announced)
        announce(event);
    *is_announced = true;
}

static void announce_thread(enum gc_event event, const struct ph_libgc_thread *thread) {
    gc_thread_listener *tell = on_thread_event;
    if (tell != NULL && thread != ph_libgc_self && !thread->has_finished && !thread->blocked_at)
        tell(event, (void *)thread->id);
}

static void announce_suspension(struct ph_libgc_thread *thread) {
    announce_thread(GC_EVENT_THREAD_SUSPENDED, thread);
}

static void announce_resumption(struct ph_libgc_thread *thread) {
    announce_thread(GC_EVENT_THREAD_UNSUSPENDED, thread);
}

void ph_libgc_announce_heap_size(void) {
    static atomic_size_t announced;
    gc_size_listener *tell = GC_on_heap_resize;
    size_t size = GC_get_heap_size();
    if (tell != NULL && atomic_exchange(&announced, size) != size)
        tell(size);
}

/* A program may lock in its start callback and unlock in its root hook, so those come in pairs. */
static void begin_pause(void) {
    gc_notifier *call = start_callback;
    if (call != NULL && (!progress.has_paused || ph_libgc_has_root_hook()))
        call();
    progress.has_paused = true;
    ph_libgc_procedure_calls = 0;
    ph_libgc_poll_toggles();
    announce(GC_EVENT_PRE_STOP_WORLD);
}

static void name_roots(const struct ph_stack_state *threads, size_t count) {
    ph_libgc_is_in_callback = true;
    progress.has_stopped_threads = count > 0;
    if (progress.has_stopped_threads && on_thread_event != NULL)
        ph_libgc_visit_threads(announce_suspension);
    announce(GC_EVENT_POST_STOP_WORLD);
    announce_once(GC_EVENT_MARK_START, &progress.has_begun_marking);
    ph_libgc_push_roots(threads, count);
    ph_libgc_is_in_callback = false;
}

static void before_resuming(void) {
    if (ph_libgc_marks != NULL)
        announce_once(GC_EVENT_MARK_END, &progress.has_ended_marking);
    announce(GC_EVENT_PRE_START_WORLD);
    if (progress.has_stopped_threads && on_thread_event != NULL)
        ph_libgc_visit_threads(announce_resumption);
}

static void pass_on(enum ph_event event) {
    switch (event) {
    case PH_EVENT_CYCLE_BEGINS:
        progress = (struct progress){.is_marking = true};
        ph_libgc_announce_heap_size();
        announce(GC_EVENT_START);
        break;
    case PH_EVENT_PAUSE_BEGINS:
        begin_pause();
        break;
    case PH_EVENT_ROOTS_SCANNED:
        before_resuming();
        break;
    case PH_EVENT_PAUSE_ENDS:
        announce(GC_EVENT_POST_START_WORLD);
        break;
    case PH_EVENT_MARKING_ENDS:
        /* Marking beside the program gains nothing once the last pause is long anyway. */
        ph_runtime->prefer_one_pause(ph_libgc_procedure_calls > MAX_CALLS_IN_SHORT_PAUSE);
        announce_once(GC_EVENT_MARK_END, &progress.has_ended_marking);
        announce(GC_EVENT_RECLAIM_START);
        progress.is_marking = false;
        break;
    case PH_EVENT_SWEEP_ENDS:
        announce(GC_EVENT_RECLAIM_END);
        announce(GC_EVENT_END);
        ph_libgc_announce_heap_size();
    }
}

static void on_event(enum ph_event event) {
    ph_libgc_is_in_callback = true;
    /* A leak report pauses too, between cycles. */
    if (progress.is_marking && event >= PH_EVENT_ROOTS_SCANNED)
        ph_libgc_marks = ph_runtime->marks();
    ph_libgc_count_event(event);
    pass_on(event);
    ph_libgc_marks = NULL;
    ph_libgc_is_in_callback = false;
}

static bool permits_cycle(bool is_out_of_memory) {
    ph_libgc_is_in_callback = true;
    bool permits = ph_libgc_permits_cycle(is_out_of_memory);
    ph_libgc_is_in_callback = false;
    return permits;
}

static bool wants_segment(const char *name, void *start, size_t size) {
    ph_libgc_is_in_callback = true;
    bool wants = ph_libgc_wants_segment(name, start, size);
    ph_libgc_is_in_callback = false;
    return wants;
}

const struct ph_client ph_libgc_client = {permits_cycle, on_event, name_roots, wants_segment};
