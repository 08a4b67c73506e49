/*
 * A little Lisp with weak tables and coroutines, whose objects the collector scans exactly and
 * moves. C's own variables need no care: a pointer in one keeps its object alive and in place.
 *
 *     cc lisp.c $(pkg-config --cflags --libs phalloc) -o lisp
 *     ./lisp <tour.lisp
 */
#include <ctype.h>
#include <err.h>
#include <phalloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

/* Objects. A value is NULL for the empty list, a number with its low bit set, or a reference. */

typedef void *value;

enum kind { PAIR, SYMBOL, CLOSURE, PRIMITIVE, TABLE, COROUTINE, KINDS };
enum { BUCKETS = 256, STACK_SIZE = 256 * 1024 };

/* In each object, the references come first. */
struct pair {
    value car, cdr;
};

struct symbol {
    value global;
    struct symbol *next;
    char name[];
};

struct closure {
    value parameters, body, environment;
};

struct primitive {
    value (*call)(value first, value second, value third);
};

struct table {
    value buckets[BUCKETS]; /* lists of ephemerons, each from a key to a pair of key and value */
};

struct coroutine {
    value function, message;
    struct coroutine *resumer;
    ucontext_t *context; /* NULL unless it is suspended; it lies on the stack, to be searched */
    ucontext_t *resumer_context;
    char *stack;
};

static const phalloc_gc_type *types[KINDS];

static void define_type(enum kind kind, size_t size, size_t references, size_t tail_size) {
    size_t offsets[BUCKETS];
    for (size_t index = 0; index < references; index++)
        offsets[index] = index * sizeof(value);
    const phalloc_gc_layout layout = {
        .head = {.size = size, .strong = offsets, .strong_count = references},
        .tail = {.size = tail_size},
        .tag_mask = 1,
        .movable = 1,
    };
    const char *cause;
    if (!(types[kind] = phalloc_gc_register_type(&layout, &cause)))
        errx(1, "%s", cause);
}

static void *checked(void *block) {
    if (!block)
        err(1, "cannot allocate");
    return block;
}

static void *new_object(enum kind kind, size_t tails) {
    return checked(phalloc_gc_new(types[kind], tails));
}

static bool is_number(value item) {
    return (uintptr_t)item & 1;
}

static value from_number(intptr_t number) {
    return (value)((uintptr_t)number << 1 | 1);
}

static intptr_t to_number(value item) {
    if (!is_number(item))
        errx(1, "not a number");
    return (intptr_t)item >> 1;
}

static bool is(enum kind kind, value item) {
    return !is_number(item) && phalloc_gc_type_of(item) == types[kind];
}

static void *as(enum kind kind, value item) {
    static const char *const names[] = {"pair",     "symbol", "function",
                                        "function", "table",  "coroutine"};
    if (!is(kind, item))
        errx(1, "not a %s", names[kind]);
    return item;
}

static value cons(value car, value cdr) {
    struct pair *pair = new_object(PAIR, 0);
    *pair = (struct pair){car, cdr};
    return pair;
}

static value car(value list) {
    return list ? ((struct pair *)as(PAIR, list))->car : NULL;
}

static value cdr(value list) {
    return list ? ((struct pair *)as(PAIR, list))->cdr : NULL;
}

static struct symbol *intern(const char *name) {
    static struct symbol *symbols;
    for (struct symbol *symbol = symbols; symbol; symbol = symbol->next)
        if (strcmp(symbol->name, name) == 0)
            return symbol;
    struct symbol *symbol = new_object(SYMBOL, strlen(name) + 1);
    memcpy(symbol->name, name, strlen(name) + 1);
    symbol->next = symbols;
    return symbols = symbol;
}

/* Reading and printing. */

static int peek(void) {
    int next = getchar();
    for (bool in_comment = false; next != EOF && (in_comment || isspace(next) || next == ';');
         next = getchar())
        in_comment = next != '\n' && (in_comment || next == ';');
    return ungetc(next, stdin);
}

static value read_value(void);

static value read_list(void) {
    if (peek() == ')') {
        (void)getchar();
        return NULL;
    }
    value first = read_value();
    return cons(first, read_list());
}

static value read_value(void) {
    char word[64], *end;
    if (peek() == '(' || peek() == '\'')
        return getchar() == '(' ? read_list() : cons(intern("quote"), cons(read_value(), NULL));
    if (scanf("%63[^(); \t\n]", word) != 1)
        errx(1, "unbalanced parentheses");
    const long number = strtol(word, &end, 10);
    return *end ? intern(word) : from_number(number);
}

static void print(value item) {
    if (is_number(item)) {
        printf("%ld", (long)to_number(item));
    } else if (!item || is(PAIR, item)) {
        printf("(");
        for (; is(PAIR, item); item = cdr(item)) {
            print(car(item));
            printf("%s", !cdr(item) ? "" : is(PAIR, cdr(item)) ? " " : " . ");
        }
        if (item)
            print(item);
        printf(")");
    } else {
        printf("%s", is(SYMBOL, item) ? ((struct symbol *)item)->name : "#<object>");
    }
}

/* Evaluation. An environment is a list of pairs of a symbol and its value. */

static struct { value quote, when, lambda, set, truth; } keywords;

static value *variable(struct symbol *symbol, value environment) {
    for (struct pair *rest = environment; rest; rest = rest->cdr) {
        struct pair *binding = rest->car;
        if (binding->car == symbol)
            return &binding->cdr;
    }
    return &symbol->global;
}

static value evaluate(value form, value environment);

static value evaluate_each(value forms, value environment) {
    if (!forms)
        return NULL;
    value first = evaluate(car(forms), environment);
    return cons(first, evaluate_each(cdr(forms), environment));
}

/* Does all of a call but its last form, which it returns so that a tail call takes no stack. */
static value enter(const struct closure *closure, value arguments, value *environment) {
    *environment = closure->environment;
    for (value names = closure->parameters; names; names = cdr(names), arguments = cdr(arguments))
        *environment = cons(cons(car(names), car(arguments)), *environment);
    value body = closure->body;
    for (; cdr(body); body = cdr(body))
        evaluate(car(body), *environment);
    return car(body);
}

static value evaluate(value form, value environment) {
    while (is(PAIR, form)) {
        value head = car(form), rest = cdr(form);
        if (head == keywords.quote)
            return car(rest);
        if (head == keywords.set) {
            value result = evaluate(car(cdr(rest)), environment);
            return *variable(as(SYMBOL, car(rest)), environment) = result;
        }
        if (head == keywords.lambda) {
            struct closure *closure = new_object(CLOSURE, 0);
            *closure = (struct closure){car(rest), cdr(rest), environment};
            return closure;
        }
        if (head == keywords.when) {
            form = car(evaluate(car(rest), environment) ? cdr(rest) : cdr(cdr(rest)));
            continue;
        }
        value function = evaluate(head, environment), arguments = evaluate_each(rest, environment);
        if (is(PRIMITIVE, function))
            return ((struct primitive *)function)
                ->call(car(arguments), car(cdr(arguments)), car(cdr(cdr(arguments))));
        form = enter(as(CLOSURE, function), arguments, &environment);
    }
    return is(SYMBOL, form) ? *variable(form, environment) : form;
}

#define DEFINE(name)                                                                             \
    static value name(__attribute__((unused)) value first, __attribute__((unused)) value second, \
                      __attribute__((unused)) value third)

/* Weak tables. An entry lasts as long as its key, even if its value points to the key. */

DEFINE(make_table) {
    return new_object(TABLE, 0);
}

/* A key's address may change, but its hash does not. */
static value *bucket_of(value table, value key) {
    if (!key || is_number(key))
        errx(1, "a key must be an object");
    return &((struct table *)as(TABLE, table))->buckets[phalloc_gc_hash(key) % BUCKETS];
}

/* Returns the pair of a key and its value, or NULL. Drops the broken ephemerons that it passes. */
static struct pair *find_entry(value *list, value key) {
    while (*list) {
        struct pair *entry = phalloc_ephemeron_value(car(*list));
        if (!entry)
            *list = cdr(*list);
        else if (entry->car == key)
            return entry;
        else
            list = &((struct pair *)*list)->cdr;
    }
    return NULL;
}

DEFINE(table_get) {
    return cdr(find_entry(bucket_of(first, second), second));
}

DEFINE(table_set) {
    value *bucket = bucket_of(first, second);
    struct pair *entry = find_entry(bucket, second);
    if (!entry) {
        entry = cons(second, NULL);
        *bucket = cons(checked(phalloc_ephemeron_new(second, entry)), *bucket);
    }
    return entry->cdr = third;
}

DEFINE(table_count) {
    const struct table *table = as(TABLE, first);
    intptr_t count = 0;
    for (size_t index = 0; index < BUCKETS; index++)
        for (value list = table->buckets[index]; list; list = cdr(list))
            count += phalloc_ephemeron_key(car(list)) != NULL;
    return from_number(count);
}

/*
 * Coroutines. Each owns its stack, so one that is dropped half-way is collected with all it holds.
 */

static struct coroutine *running;
static intptr_t stack_count;

static void unmap_stack(void *block, void *data) {
    (void)data;
    munmap(((struct coroutine *)block)->stack, STACK_SIZE);
    stack_count--;
}

static void run_coroutine(void) {
    value environment;
    value form = enter(running->function, cons(running->message, NULL), &environment);
    value result = evaluate(form, environment);
    running->message = result;
    setcontext(running->resumer_context);
}

static void prepare_context(ucontext_t *context, char *stack) {
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = (size_t)((char *)context - stack)};
    makecontext(context, run_coroutine, 0);
}

DEFINE(make_coroutine) {
    struct coroutine *coroutine = new_object(COROUTINE, 0);
    coroutine->function = as(CLOSURE, first);
    char *stack = coroutine->stack =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED || mprotect(stack, (size_t)getpagesize(), PROT_NONE) != 0 ||
        phalloc_gc_set_stack(coroutine, stack, STACK_SIZE) != 0 ||
        phalloc_gc_set_finalizer(coroutine, &(phalloc_finalizer){.run = unmap_stack}, NULL) != 0)
        err(1, "cannot make a stack");
    stack_count++;
    coroutine->context = (ucontext_t *)(stack + STACK_SIZE) - 1;
    prepare_context(coroutine->context, stack);
    return coroutine;
}

DEFINE(resume) {
    struct coroutine *coroutine = as(COROUTINE, first);
    ucontext_t here, *there = coroutine->context;
    if (!there)
        errx(1, "the coroutine is running or has ended");
    coroutine->message = second;
    coroutine->resumer = running;
    coroutine->context = NULL;
    coroutine->resumer_context = &here;
    running = coroutine;
    swapcontext(&here, there);
    running = coroutine->resumer;
    coroutine->resumer = NULL;
    coroutine->resumer_context = NULL;
    return coroutine->message;
}

DEFINE(yield) {
    ucontext_t here;
    if (!running)
        errx(1, "no coroutine is running");
    running->message = first;
    running->context = &here;
    swapcontext(&here, running->resumer_context);
    running->context = NULL;
    return running->message;
}

/* The other primitives. */

DEFINE(count_stacks) {
    return from_number(stack_count);
}

DEFINE(collect) {
    return phalloc_gc_collect() == 0 ? keywords.truth : NULL;
}

DEFINE(add) {
    return from_number(to_number(first) + to_number(second));
}

DEFINE(is_less) {
    return to_number(first) < to_number(second) ? keywords.truth : NULL;
}

DEFINE(is_same) {
    return first == second ? keywords.truth : NULL;
}

DEFINE(make_pair) {
    return cons(first, second);
}

DEFINE(first_of) {
    return car(first);
}

DEFINE(rest_of) {
    return cdr(first);
}

DEFINE(print_line) {
    print(first);
    printf("\n");
    return first;
}

static void define_primitive(const char *name, value (*call)(value, value, value)) {
    struct primitive *primitive = new_object(PRIMITIVE, 0);
    primitive->call = call;
    intern(name)->global = primitive;
}

int main(void) {
    define_type(PAIR, sizeof(struct pair), 2, 0);
    define_type(SYMBOL, sizeof(struct symbol), 2, sizeof(char));
    define_type(CLOSURE, sizeof(struct closure), 3, 0);
    define_type(PRIMITIVE, sizeof(struct primitive), 0, 0);
    define_type(TABLE, sizeof(struct table), BUCKETS, 0);
    define_type(COROUTINE, sizeof(struct coroutine), 3, 0);
    keywords.quote = intern("quote");
    keywords.when = intern("if");
    keywords.lambda = intern("lambda");
    keywords.set = intern("set!");
    keywords.truth = intern("t");
    define_primitive("+", add);
    define_primitive("<", is_less);
    define_primitive("eq?", is_same);
    define_primitive("cons", make_pair);
    define_primitive("car", first_of);
    define_primitive("cdr", rest_of);
    define_primitive("print", print_line);
    define_primitive("table", make_table);
    define_primitive("table-get", table_get);
    define_primitive("table-set!", table_set);
    define_primitive("table-count", table_count);
    define_primitive("coroutine", make_coroutine);
    define_primitive("resume", resume);
    define_primitive("yield", yield);
    define_primitive("stacks", count_stacks);
    define_primitive("collect", collect);
    while (peek() != EOF)
        evaluate(read_value(), NULL);
}
