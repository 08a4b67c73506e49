/*
 * Descriptors, which say where a block's pointers are. Each that is in use becomes one of phalloc's
 * types, whose trace function interprets it.
 */
#include "shim/libgc/internal.h"

/* A descriptor's two low bits give its form. */
enum { LENGTH, BITMAP, PROCEDURE, PER_BLOCK, FORM_MASK = 3, FORM_BITS = 2 };

enum {
    WORD = sizeof(gc_word),
    BITMAP_WORDS = PH_WORD_BITS - FORM_BITS,
    PROCEDURE_BITS = 6,
    /* Programs choose the indexes below this one for themselves. */
    FIRST_PROCEDURE = 8,
    /* Stands for a bitmap that is too long for a descriptor. The environment points to it. */
    LONG_BITMAP = (1 << PROCEDURE_BITS) - 1,
    /* A negative descriptor counts from this far before what the block's first word points to. */
    INDIRECT_BIAS = 16,
    /* Few programs have a tenth as many layouts. */
    MAX_LAYOUTS = 4096,
};

struct long_bitmap {
    size_t length;
    gc_word bits[];
};

struct layout {
    gc_word descriptor;
    size_t period;
    int kind;
    bool adds_size;
    const struct ph_type *_Atomic type; /* NULL in a free entry; written last, under the lock */
};

static gc_mark_procedure *_Atomic procedures[LONG_BITMAP];
size_t ph_libgc_procedure_calls;

/* Procedures mark through the worker, so any address in the heap may be passed on. */
void *GC_least_plausible_heap_addr = (void *)(64 * PH_KIB);
void *GC_greatest_plausible_heap_addr = (void *)((uintptr_t)1 << 48);

static bool has_bit(const gc_word *bitmap, size_t index) {
    return bitmap[index / PH_WORD_BITS] >> index % PH_WORD_BITS & 1;
}

/* Tracing. */

static void mark_word(const struct ph_trace *trace, size_t offset) {
    if (offset + WORD <= trace->size)
        ph_runtime->trace_pointer(
            trace->worker, __atomic_load_n((void **)(trace->block + offset), __ATOMIC_RELAXED));
}

static void trace_long_bitmap(const struct ph_trace *trace, size_t at,
                              const struct long_bitmap *bitmap) {
    size_t end = ph_min(bitmap->length, ph_excess(trace->to + WORD - 1, at) / WORD);
    for (size_t index = ph_excess(trace->from, at) / WORD; index < end; index++)
        if (has_bit(bitmap->bits, index))
            mark_word(trace, at + index * WORD);
}

static void call_procedure(const struct ph_trace *trace, gc_mark_procedure *procedure,
                           gc_word environment) {
    /* Nothing is stored on this stack, which is only passed back to GC_mark_and_push. */
    static struct gc_mark_entry stack[2];
    if (procedure == NULL || !ph_runtime->trace_calls_program(trace))
        return;
    bool was_in_callback = ph_libgc_is_in_callback;
    ph_libgc_is_in_callback = true;
    ph_libgc_worker = trace->worker;
    ph_libgc_procedure_calls++;
    procedure((gc_word *)trace->block, stack, stack + 1, environment);
    ph_libgc_worker = NULL;
    ph_libgc_is_in_callback = was_in_callback;
}

/* Returns the descriptor that a block holds or leads to, which is 0 until the program stores it. */
static gc_word own_descriptor(const struct ph_trace *trace, gc_word descriptor) {
    gc_word offset = descriptor & ~(gc_word)FORM_MASK;
    if ((long)descriptor >= 0)
        return offset + WORD <= trace->size ? *(const volatile gc_word *)(trace->block + offset)
                                            : 0;
    uintptr_t table = *(const volatile uintptr_t *)trace->block;
    mark_word(trace, 0); /* it may be a link to the next block of a batch */
    return table != 0 ? *(const gc_word *)(table - offset - INDIRECT_BIAS) : 0;
}

/* Traces the element that starts at the offset `at`. */
static void trace_element(const struct ph_trace *trace, size_t at, gc_word descriptor) {
    if ((descriptor & FORM_MASK) == PER_BLOCK)
        descriptor = own_descriptor(trace, descriptor);
    unsigned index = descriptor >> FORM_BITS & LONG_BITMAP;
    gc_word environment = descriptor >> (FORM_BITS + PROCEDURE_BITS);
    if ((descriptor & FORM_MASK) == BITMAP) {
        PH_FOR_EACH_BIT (bit, descriptor & ~(gc_word)FORM_MASK)
            mark_word(trace, at + (PH_WORD_BITS - 1 - bit) * WORD);
    } else if ((descriptor & FORM_MASK) != PROCEDURE) {
        size_t from = ph_max(at, ph_round_down(trace->from, WORD));
        size_t to = ph_min(at + ph_min(descriptor, trace->size), trace->to);
        if (from < to)
            ph_runtime->trace_bytes(trace->worker, trace->block + from, to - from);
    } else if (index == LONG_BITMAP) {
        trace_long_bitmap(trace, at, (const void *)environment);
    } else {
        call_procedure(trace, procedures[index], environment);
    }
}

static void trace_block(const struct ph_trace *trace) {
    const struct layout *layout = (const void *)trace->type->trace_data;
    /* A descriptor says nothing of pointers to malloc's blocks. */
    if (ph_libgc_traces_malloc)
        trace_element(trace, 0, trace->size);
    if (layout->period == 0) {
        trace_element(trace, 0, layout->descriptor + (layout->adds_size ? trace->size : 0));
        return;
    }
    for (size_t at = trace->from - trace->from % layout->period; at < trace->to;
         at += layout->period)
        trace_element(trace, at, layout->descriptor);
}

struct gc_mark_entry *GC_mark_and_push(void *block, struct gc_mark_entry *top,
                                       PH_IGNORED struct gc_mark_entry *limit,
                                       PH_IGNORED void **source) {
    ph_libgc_mark(block);
    return top;
}

/* Layouts. */

static bool is_same(const struct layout *layout, const struct layout *wanted) {
    return layout->descriptor == wanted->descriptor && layout->period == wanted->period &&
           layout->kind == wanted->kind && layout->adds_size == wanted->adds_size;
}

/* Returns the entry that matches, or else a free one, or NULL if there is neither. */
static struct layout *find_layout(const struct layout *wanted) {
    static struct layout layouts[MAX_LAYOUTS];
    size_t start = (wanted->descriptor + wanted->period) * 0x9e3779b97f4a7c15 >> 52;
    for (size_t step = 0; step < MAX_LAYOUTS; step++) {
        struct layout *layout = &layouts[(start + step) % MAX_LAYOUTS];
        if (layout->type == NULL || is_same(layout, wanted))
            return layout;
    }
    return NULL;
}

const struct ph_type *ph_libgc_type(int kind, gc_word descriptor, bool adds_size, size_t period) {
    struct layout wanted = {descriptor, period, kind, adds_size, NULL};
    struct layout *layout = find_layout(&wanted);
    /* Another thread may just have taken the free entry. */
    if (layout != NULL && layout->type != NULL && is_same(layout, &wanted))
        return layout->type;
    ph_libgc_lock();
    layout = find_layout(&wanted);
    if (layout != NULL && layout->type == NULL) {
        layout->descriptor = descriptor;
        layout->period = period;
        layout->kind = kind;
        layout->adds_size = adds_size;
        layout->type = ph_runtime->register_type(
            &(struct ph_type){.trace = trace_block, .trace_data = (uintptr_t)layout});
    }
    const struct ph_type *type = layout != NULL ? layout->type : NULL;
    ph_libgc_unlock();
    return type;
}

int ph_libgc_kind_of_type(const struct ph_type *type) {
    return type != NULL && type->trace == trace_block
               ? ((const struct layout *)type->trace_data)->kind
               : PH_NORMAL;
}

/* Procedures. */

void ph_libgc_set_procedure(unsigned index, gc_mark_procedure *procedure) {
    if (index >= LONG_BITMAP)
        ph_libgc_abort("Too many mark procedures");
    procedures[index] = procedure;
}

unsigned GC_new_proc(gc_mark_procedure *procedure) {
    static atomic_uint next = FIRST_PROCEDURE;
    unsigned index = next++;
    ph_libgc_set_procedure(index, procedure);
    return index;
}

unsigned GC_new_proc_inner(gc_mark_procedure *procedure) PH_SAME_AS(GC_new_proc);

/* Typed allocation. */

/* Without memory, it describes every word as a pointer. */
static gc_word describe_long_bitmap(const gc_word *bitmap, size_t length) {
    size_t size = ph_round_up(length, PH_WORD_BITS) / PH_WORD_BITS * WORD;
    struct long_bitmap *copy = ph_runtime->allocate(sizeof *copy + size, PH_KIND_MANUAL, WORD);
    if (copy == NULL)
        return length * WORD;
    copy->length = length;
    memcpy(copy->bits, bitmap, size);
    return ((uintptr_t)copy << PROCEDURE_BITS | LONG_BITMAP) << FORM_BITS | PROCEDURE;
}

gc_word GC_make_descriptor(const gc_word *bitmap, size_t length) {
    while (length > 0 && !has_bit(bitmap, length - 1))
        length--;
    size_t pointers = 0;
    while (pointers < length && has_bit(bitmap, pointers))
        pointers++;
    if (pointers == length)
        return length * WORD;
    if (length > BITMAP_WORDS)
        return describe_long_bitmap(bitmap, length);
    gc_word descriptor = BITMAP;
    for (size_t index = 0; index < length; index++)
        if (has_bit(bitmap, index))
            descriptor |= ph_bit(PH_WORD_BITS - 1 - index);
    return descriptor;
}

/* With too many layouts, the block is searched whole. */
static void *allocate_described(size_t size, gc_word descriptor, size_t period) {
    const struct ph_type *type = ph_libgc_type(PH_EXPLICITLY_TYPED, descriptor, false, period);
    return type != NULL ? ph_runtime->allocate_typed(type, ph_libgc_padded(size)) : GC_malloc(size);
}

void *GC_malloc_explicitly_typed(size_t size, gc_word descriptor) {
    return allocate_described(size, descriptor, 0);
}

void *GC_malloc_explicitly_typed_ignore_off_page(size_t size, gc_word descriptor)
    PH_SAME_AS(GC_malloc_explicitly_typed);

void *GC_calloc_explicitly_typed(size_t count, size_t size, gc_word descriptor) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        total = SIZE_MAX;
    return size % WORD == 0 ? allocate_described(total, descriptor, size) : GC_malloc(total);
}
