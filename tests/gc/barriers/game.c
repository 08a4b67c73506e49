#include "tests/gc/barriers/game.h"

#include <fcntl.h>

enum { LONGEST_CHAIN = 6, WEAKS = 16, HAND = 8 };

struct link {
    struct token *token;
    uint64_t serial;
};

/* Tokens hang in chains. */
struct token {
    uint64_t serial;
    struct link next;
    bool is_dropped;
};

struct game {
    struct rules rules;
    struct choices choices;
    struct holder holders[HOLDERS];
    int pipe[2], memory;
    struct link in_pipe; /* but for its pointer */
    struct {
        phalloc_weak *reference;
        uint64_t serial;
    } weaks[WEAKS];
};

/* Chains that are between games, or that a finalizer has revived. */
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static struct link table[HAND];

static struct link checked(struct link link) {
    size_t length = 0;
    for (struct link each = link; each.serial; each = each.token->next) {
        CHECK(phalloc_owns(each.token) && ++length <= LONGEST_CHAIN);
        CHECK(each.token->serial == each.serial);
    }
    return link;
}

static struct link trade(struct link link, size_t place) {
    CHECK(pthread_mutex_lock(&table_lock) == 0);
    const struct link other = table[place % HAND];
    table[place % HAND] = link;
    CHECK(pthread_mutex_unlock(&table_lock) == 0);
    return checked(other);
}

/* Tokens. */

static struct link unhook(struct token *token) {
    const struct link next = token->next;
    token->next = (struct link){0};
    return next;
}

static void drop(struct link link) {
    for (; link.serial; link = unhook(link.token))
        link.token->is_dropped = true;
}

/* `serial` is a number, and so keeps nothing alive. */
static void finalize(void *block, void *serial) {
    const struct link link = checked((struct link){block, (uintptr_t)serial});
    CHECK(link.token->is_dropped);
    if (link.serial % 4 == 0)
        drop(trade(link, link.serial / 4));
}

static struct link new_token(struct game *game, struct link next) {
    struct choices *choices = &game->choices;
    const size_t size = sizeof(struct token) + choose(choices, one_in(choices, 50) ? 9000 : 200);
    const bool is_watched = !game->rules.has_finalizers && one_in(choices, 2);
    struct token *token = is_watched ? calloc(1, size) : phalloc_gc_malloc(size);
    CHECK(is_served(token));
    *token = (struct token){.serial = 1 + choose(choices, UINT32_MAX), .next = next};
    const phalloc_finalizer finalizer = {finalize, (void *)(uintptr_t)token->serial,
                                         (phalloc_finalizer_order)choose(choices, 3)};
    if (game->rules.has_finalizers)
        CHECK(phalloc_gc_set_finalizer(token, &finalizer, NULL) == 0);
    return (struct link){token, token->serial};
}

/* Cells. */

static void store(struct game *game, char *place, struct token *token) {
    const size_t size = sizeof(void *);
    const size_t way = game->rules.writes_by_kernel ? choose(&game->choices, 2) : 2;
    int ends[2];
    if (way == 0) {
        CHECK(pipe(ends) == 0 && write(ends[1], &token, size) == (ssize_t)size);
        CHECK(read(ends[0], place, size) == (ssize_t)size);
        CHECK(close(ends[0]) == 0 && close(ends[1]) == 0);
    } else if (way == 1) {
        CHECK(pwrite(game->memory, &token, size, (off_t)place) == (ssize_t)size);
    } else {
        memcpy(place, &token, size);
    }
}

static struct link look(const struct holder *holder, const struct cell *cell) {
    struct link link = {.serial = cell->serial};
    if (link.serial)
        memcpy(&link.token, holder->base + cell->offset, sizeof(void *));
    return checked(link);
}

static struct link take(struct holder *holder, struct cell *cell) {
    if (!cell->serial)
        return (struct link){0};
    open_holder(holder);
    const struct link link = look(holder, cell);
    explicit_bzero(holder->base + cell->offset, sizeof(void *));
    close_holder(holder);
    cell->serial = 0;
    return link;
}

/* Often unaligned, at either end, or across the border of two pages. */
static size_t choose_offset(const struct holder *holder, struct choices *choices) {
    const size_t last = holder->size - sizeof(void *), any = choose(choices, last + 1);
    const size_t astride = any - ((uintptr_t)holder->base + any) % page_size() - 1 -
                           choose(choices, sizeof(void *) - 1);
    const size_t offsets[] = {0, last, any, astride, astride, any & ~(size_t)7, any & ~(size_t)7};
    const size_t offset = offsets[choose(choices, LENGTH(offsets))];
    return offset <= last ? offset : any;
}

static bool is_vacant(const struct holder *holder, size_t offset) {
    for (const struct cell *cell = holder->cells; cell < holder->cells + CELLS; cell++)
        if (cell->serial && cell->offset < offset + sizeof(void *) &&
            offset < cell->offset + sizeof(void *))
            return false;
    return true;
}

static struct holder *any_holder(struct game *game) {
    return &game->holders[choose(&game->choices, HOLDERS)];
}

/* In `holder` if that has room at the first try. */
static void put(struct game *game, struct holder *holder, struct link link) {
    for (size_t tries = 0; link.serial && tries < 8; tries++, holder = any_holder(game)) {
        struct cell *cell = &holder->cells[choose(&game->choices, CELLS)];
        const size_t offset = choose_offset(holder, &game->choices);
        if (cell->serial || !is_vacant(holder, offset))
            continue;
        open_holder(holder);
        store(game, holder->base + offset, link.token);
        close_holder(holder);
        *cell = (struct cell){offset, link.serial};
        return;
    }
    drop(link);
}

/* Moves. Each is given a chain, and returns one. */

static struct link lengthen(struct game *game, struct link link) {
    size_t length = 0;
    struct link *end = &link;
    for (; end->serial; end = &end->token->next)
        length++;
    if (length == LONGEST_CHAIN) {
        drop(link);
        return (struct link){0};
    }
    /* An old token now leads to a young one, or a young one to all the old. */
    if (one_in(&game->choices, 2))
        return new_token(game, link);
    *end = new_token(game, (struct link){0});
    return link;
}

static struct link behead(struct game *game, struct link link) {
    if (!link.serial)
        return link;
    const struct link rest = unhook(link.token);
    if (one_in(&game->choices, 2))
        put(game, any_holder(game), link);
    else if (!game->rules.has_weak_references && one_in(&game->choices, 2))
        free(link.token);
    else
        drop(link);
    return rest;
}

static struct link pass_through_pipe(struct game *game, struct link link) {
    struct link other = game->in_pipe;
    CHECK(write(game->pipe[1], &link.token, sizeof(void *)) == sizeof(void *));
    CHECK(read(game->pipe[0], &other.token, sizeof(void *)) == sizeof(void *));
    game->in_pipe.serial = link.serial;
    return checked(other);
}

/* What a weak reference still gives must be whole, however late in a cycle it is asked. */
static struct link weaken(struct game *game, struct link link) {
    __typeof__(*game->weaks) *weak = &game->weaks[choose(&game->choices, WEAKS)];
    struct token *token = weak->reference ? phalloc_weak_get(weak->reference) : NULL;
    const struct link other = checked((struct link){token, token ? weak->serial : 0});
    for (struct link each = link; each.serial; each = each.token->next)
        each.token->is_dropped = true;
    weak->reference = phalloc_weak_new(link.token);
    weak->serial = link.serial;
    CHECK(weak->reference);
    for (struct link each = other; each.serial; each = each.token->next)
        each.token->is_dropped = false;
    return other;
}

static void renew(struct game *game, struct holder *holder) {
    struct link links[CELLS];
    for (size_t index = 0; index < CELLS; index++)
        links[index] = take(holder, &holder->cells[index]);
    renew_holder(holder, &game->choices);
    for (size_t index = 0; index < CELLS; index++)
        put(game, holder, checked(links[index]));
    explicit_bzero(links, sizeof links);
}

static void shift(struct game *game, struct holder *holder) {
    struct holder *other = any_holder(game);
    if (holder->type == MOVING_MAPPING && other->type == MOVING_MAPPING && other != holder) {
        exchange_pages(holder, other);
        struct holder swapped = *holder;
        memcpy(holder->cells, other->cells, sizeof other->cells);
        memcpy(other->cells, swapped.cells, sizeof other->cells);
        return;
    }
    size_t used = sizeof(void *);
    for (const struct cell *cell = holder->cells; cell < holder->cells + CELLS; cell++)
        if (cell->serial && cell->offset + sizeof(void *) > used)
            used = cell->offset + sizeof(void *);
    shift_holder(holder, used, &game->choices);
}

static NOINLINE void make_move(struct game *game) {
    struct choices *choices = &game->choices;
    struct holder *from = any_holder(game), *to = any_holder(game);
    struct link link = take(from, &from->cells[choose(choices, CELLS)]);
    if (one_in(choices, 3))
        link = lengthen(game, link);
    else if (one_in(choices, 4))
        link = behead(game, link);
    if (game->rules.writes_by_kernel && one_in(choices, 8))
        link = pass_through_pipe(game, link);
    if (game->rules.has_weak_references && one_in(choices, 8))
        link = weaken(game, link);
    if ((game->rules.trades || game->rules.has_finalizers) && one_in(choices, 8))
        link = trade(link, choose(choices, HAND));
    put(game, to, link);
    if (one_in(choices, 16))
        shift(game, to);
    else if (one_in(choices, 48))
        renew(game, to);
}

void make_moves(struct game *game, size_t count) {
    while (count-- > 0)
        make_move(game);
    scrub();
}

/* Games. */

struct game *start_game(struct rules rules, uint64_t seed) {
    const char *shift = getenv("SEED");
    /* Snapshots are given up while the memory that a copy lacks keeps changing. */
    phalloc_gc_disable();
    struct game *game = calloc(1, sizeof *game);
    CHECK(game);
    game->rules = rules;
    game->choices.seed = scramble(seed + (shift ? strtoull(shift, NULL, 10) << 16 : 0));
    enum memory_type type = (enum memory_type)(seed % MEMORY_TYPES);
    for (struct holder *holder = game->holders; holder < game->holders + HOLDERS; holder++) {
        do
            type = (type + 1) % MEMORY_TYPES;
        while (!(rules.types & ON(type)));
        holder->type = type;
        make_holder(holder, &game->choices);
    }
    if (rules.writes_by_kernel) {
        game->memory = open("/proc/self/mem", O_WRONLY);
        OR_SKIP(game->memory >= 0);
        CHECK(pipe(game->pipe) == 0);
        CHECK(write(game->pipe[1], &game->in_pipe.token, sizeof(void *)) == sizeof(void *));
    }
    for (size_t count = 0; count < HOLDERS * CELLS / 2; count++)
        put(game, any_holder(game), new_token(game, (struct link){0}));
    phalloc_gc_enable();
    return game;
}

void audit(struct game *game) {
    for (struct holder *holder = game->holders; holder < game->holders + HOLDERS; holder++) {
        open_holder(holder);
        for (const struct cell *cell = holder->cells; cell < holder->cells + CELLS; cell++)
            look(holder, cell);
        close_holder(holder);
    }
}

/* Mostly few, so that most pages stay clean and one write does not cover for another. */
static void make_some_moves(struct game *game) {
    make_moves(game, choose(&game->choices, one_in(&game->choices, 32) ? 100 : 6));
}

void play_in_steps(struct game *game, uint64_t cycles) {
    phalloc_gc_hold();
    for (const uint64_t end = cycles_done() + cycles; cycles_done() < end;) {
        if (!phalloc_gc_work(1))
            make_garbage(256 * KIB);
        /* The helper may end its job meanwhile, so that these moves come just before a pause. */
        else if (one_in(&game->choices, 4))
            usleep(100);
        make_some_moves(game);
    }
    phalloc_gc_release();
    audit(game);
}

void play_freely(struct game *game, uint64_t cycles) {
    for (const uint64_t end = cycles_done() + cycles; cycles_done() < end;) {
        make_some_moves(game);
        make_garbage(32 * KIB);
    }
    audit(game);
}
