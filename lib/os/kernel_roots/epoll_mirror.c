#include "lib/os/kernel_roots/epoll_mirror.h"

#include "lib/os/core/memory.h"

#include <stdatomic.h>

enum { ENTRIES_PER_PIECE = 509, LISTS = 256 };

/* The data of consecutive descriptors in one set. Pieces are never freed, so no lock is needed. */
struct piece {
    struct piece *next;
    int set, index;
    atomic_bool is_trusted, was_made_in_sight;         /* only in a set's first piece */
    _Atomic uint64_t inverted_data[ENTRIES_PER_PIECE]; /* 0 if there is none */
};

static struct piece *_Atomic lists[LISTS]; /* by index */
static atomic_bool is_incomplete;
static atomic_uint clearings; /* that are under way; a pause meanwhile gives no set its trust */
static bool has_started_late;

static struct piece *find(struct piece *list, int set, int index) {
    while (list && (list->set != set || list->index != index))
        list = list->next;
    return list;
}

/* Returns NULL if memory has run out. */
static struct piece *find_or_add(int set, int index) {
    for (;;) {
        struct piece *first = lists[index % LISTS], *piece = find(first, set, index);
        if (piece)
            return piece;
        piece = ph_map(ph_page_size());
        if (!piece) {
            is_incomplete = true;
            return NULL;
        }
        piece->next = first;
        piece->set = set;
        piece->index = index;
        if (!atomic_compare_exchange_strong(&lists[index % LISTS], &first, piece))
            ph_unmap(piece, ph_page_size());
    }
}

/* The last set that had this number may live on as a duplicate, so all must be compared again. */
static void clear(struct piece *piece) {
    size_t index = 0;
    while (index < ENTRIES_PER_PIECE && !piece->inverted_data[index])
        index++;
    if (index == ENTRIES_PER_PIECE)
        return;
    clearings++;
    for (struct piece *first = lists[0]; first; first = first->next)
        first->is_trusted = false;
    for (; index < ENTRIES_PER_PIECE; index++)
        atomic_store_explicit(&piece->inverted_data[index], 0, memory_order_relaxed);
    clearings--;
}

int ph_epoll_mirror_begin_set(int set) {
    if (set < 0)
        return set;
    for (size_t list = 0; list < LISTS; list++) {
        for (struct piece *piece = lists[list]; piece; piece = piece->next) {
            if (piece->set != set)
                continue;
            piece->is_trusted = false;
            clear(piece);
        }
    }
    struct piece *first = find_or_add(set, 0);
    if (first)
        first->was_made_in_sight = true;
    return set;
}

void ph_epoll_mirror_note_late_start(void) {
    has_started_late = true;
}

/*
 * The mirror changes first, since the call may hand an event to a thread that changes the entry
 * again before this one returns. Meanwhile this frame holds the old data.
 */
int ph_epoll_mirror_control(ph_epoll_control *next, int set, int operation, int descriptor,
                            struct epoll_event *event) {
    struct piece *piece = set >= 0 && descriptor >= 0 && find_or_add(set, 0)
                              ? find_or_add(set, descriptor / ENTRIES_PER_PIECE)
                              : NULL;
    if (!piece)
        return next(set, operation, descriptor, event);
    _Atomic uint64_t *entry = &piece->inverted_data[descriptor % ENTRIES_PER_PIECE];
    uint64_t inverted = operation != EPOLL_CTL_DEL && event ? ~event->data.u64 : 0, old = *entry;
    volatile uint64_t old_data;
    do
        old_data = ~old;
    while (!atomic_compare_exchange_weak(entry, &old, inverted));
    const int result = next(set, operation, descriptor, event);
    if (result != 0)
        atomic_compare_exchange_strong(entry, &inverted, ~old_data);
    old_data = 0;
    return result;
}

static struct piece *first_piece(int set) {
    return is_incomplete ? NULL : find(lists[0], set, 0);
}

bool ph_epoll_mirror_has_set(int set) {
    const struct piece *piece = first_piece(set);
    return piece && (piece->was_made_in_sight || !has_started_late);
}

bool ph_epoll_mirror_has_entry(int descriptor, uint64_t data) {
    const int index = descriptor / ENTRIES_PER_PIECE;
    for (const struct piece *piece = lists[index % LISTS]; piece; piece = piece->next)
        if (piece->index == index && piece->inverted_data[descriptor % ENTRIES_PER_PIECE] == ~data)
            return true;
    return false;
}

void ph_epoll_mirror_trust(int set) {
    struct piece *piece = first_piece(set);
    if (piece && !clearings)
        piece->is_trusted = true;
}

bool ph_epoll_mirror_is_trusted(int set) {
    const struct piece *piece = first_piece(set);
    return piece && piece->is_trusted;
}

bool ph_epoll_mirror_add_data(struct ph_buffer *roots) {
    for (size_t list = 0; list < LISTS; list++) {
        for (const struct piece *piece = lists[list]; piece; piece = piece->next) {
            uint64_t data[ENTRIES_PER_PIECE];
            size_t count = 0;
            for (size_t index = 0; index < ENTRIES_PER_PIECE; index++) {
                data[count] =
                    ~atomic_load_explicit(&piece->inverted_data[index], memory_order_relaxed);
                count += data[count] != UINT64_MAX;
            }
            if (!ph_buffer_append(roots, data, count * sizeof *data))
                return false;
        }
    }
    return true;
}
