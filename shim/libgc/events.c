/* The collector's calls to this library, and the program's callbacks that they lead to. */
#include "shim/libgc/internal.h"

PH_THREAD_LOCAL bool ph_libgc_is_in_callback;

PH_DEFINE_HIDDEN_SETTING(gc_notifier *, start_callback, 0)
PH_DEFINE_HIDDEN_SETTING(gc_thread_listener *, on_thread_event, 0)
PH_DEFINE_SETTING(gc_size_listener *, on_heap_resize, NULL)

static _Atomic(gc_listener *) listener;

/* The events describe one pause, which makes the whole marking. */
void GC_set_on_collection_event(gc_listener *value) {
    if (value != NULL && !ph_libgc_is_in_callback)
        ph_runtime->prefer_one_pause();
    listener = value;
}

gc_listener *GC_get_on_collection_event(void) {
    return listener;
}

bool ph_libgc_has_listener(void) {
    return listener != NULL || GC_on_heap_resize != NULL;
}

void ph_libgc_announce(enum gc_event event) {
    gc_listener *tell = listener;
    if (tell != NULL)
        tell(event);
}

void ph_libgc_announce_thread(enum gc_event event, pthread_t thread) {
    gc_thread_listener *tell = on_thread_event;
    if (tell != NULL)
        tell(event, (void *)thread);
}

void ph_libgc_announce_heap_size(void) {
    static atomic_size_t announced;
    gc_size_listener *tell = GC_on_heap_resize;
    size_t size = GC_get_heap_size();
    if (tell != NULL && atomic_exchange(&announced, size) != size)
        tell(size);
}

static void announce_resumption(struct ph_libgc_thread *thread) {
    if (thread != ph_libgc_self && !thread->has_finished && thread->blocked_at == NULL)
        ph_libgc_announce_thread(GC_EVENT_THREAD_UNSUSPENDED, thread->id);
}

/* A program may lock in its start callback and unlock in its root hook, so those come in pairs. */
static void begin_pause(bool is_first) {
    gc_notifier *call = start_callback;
    if (call != NULL && (is_first || ph_libgc_has_root_hook()))
        call();
    ph_libgc_poll_toggles();
    ph_libgc_announce(GC_EVENT_PRE_STOP_WORLD);
}

static void pass_on(enum ph_event event) {
    static bool has_paused;
    switch (event) {
    case PH_EVENT_CYCLE_BEGINS:
        has_paused = false;
        ph_libgc_announce_heap_size();
        ph_libgc_announce(GC_EVENT_START);
        break;
    case PH_EVENT_PAUSE_BEGINS:
        begin_pause(!has_paused);
        has_paused = true;
        break;
    case PH_EVENT_ROOTS_SCANNED:
        ph_libgc_announce(GC_EVENT_MARK_END);
        ph_libgc_announce(GC_EVENT_PRE_START_WORLD);
        if (on_thread_event != NULL && ph_libgc_has_stopped_world())
            ph_libgc_visit_threads(announce_resumption);
        break;
    case PH_EVENT_PAUSE_ENDS:
        ph_libgc_announce(GC_EVENT_POST_START_WORLD);
        break;
    case PH_EVENT_MARKING_ENDS:
        ph_libgc_announce(GC_EVENT_RECLAIM_START);
        break;
    case PH_EVENT_SWEEP_ENDS:
        ph_libgc_announce(GC_EVENT_RECLAIM_END);
        ph_libgc_announce(GC_EVENT_END);
        ph_libgc_announce_heap_size();
    }
}

static void on_event(enum ph_event event) {
    ph_libgc_is_in_callback = true;
    ph_libgc_sees_marks = event >= PH_EVENT_ROOTS_SCANNED && event <= PH_EVENT_MARKING_ENDS;
    ph_libgc_count_event(event);
    pass_on(event);
    ph_libgc_is_in_callback = ph_libgc_sees_marks = false;
}

static bool permits_cycle(bool is_out_of_memory) {
    ph_libgc_is_in_callback = true;
    bool permits = ph_libgc_permits_cycle(is_out_of_memory);
    ph_libgc_is_in_callback = false;
    return permits;
}

static void name_roots(const struct ph_stack_state *threads, size_t count) {
    ph_libgc_is_in_callback = true;
    ph_libgc_name_roots(threads, count);
    ph_libgc_is_in_callback = false;
}

const struct ph_client ph_libgc_client = {permits_cycle, on_event, name_roots,
                                          ph_libgc_wants_segment};
