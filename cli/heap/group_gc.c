/* phalloc heap gc, for several heaps. group.h has the algorithm. */
#include "cli/heap/group.h"

#include "cli/heap/undo.h"
#include "lib/os/file/file.h"

#include <err.h>
#include <inttypes.h>

struct run {
    struct group *group;
    struct group_settings settings;
    bool is_resumed, may_have_freed;
    uint64_t rounds;
};

/* An empty heap takes part only by holding its lock. */
static bool has_blocks(const struct member *member) {
    return member->reply.heap.range.slices;
}

static int ask_all(struct group *group, const struct request *request) {
    FOR_EACH_MEMBER (member, group)
        member->is_asked = has_blocks(member);
    return ask(group, request);
}

/* Returns whether any member is to be asked again. */
static bool choose_unfinished(struct group *group) {
    bool is_any = false;
    FOR_EACH_MEMBER (member, group)
        is_any |= member->is_asked = has_blocks(member) && !member->reply.is_done;
    return is_any;
}

static void show_group_progress(const struct group *group, bool is_sweeping) {
    uint64_t done = 0, total = 0;
    FOR_EACH_MEMBER (member, group) {
        done += is_sweeping ? member->reply.swept_slices : member->reply.reached.bytes;
        total += is_sweeping ? member->reply.heap.range.slices : member->reply.used.bytes;
    }
    show_progress(is_sweeping ? "sweeping" : "marking", done, total);
}

static int ask_until_done(struct group *group, const struct request *request) {
    int status = ask_all(group, request);
    while (!status && choose_unfinished(group)) {
        show_group_progress(group, request->action >= SWEEP);
        status = ask(group, request);
    }
    return status;
}

static bool have_one_token(const struct group *group) {
    uint64_t token = 0;
    FOR_EACH_MEMBER (member, group) {
        if (!has_blocks(member))
            continue;
        if (!member->reply.token || (token && member->reply.token != token))
            return false;
        token = member->reply.token;
    }
    return true;
}

static int start(struct run *run) {
    struct group *group = run->group;
    struct request request = {
        .action = RESUME, .memory = run->settings.memory, .rules = run->settings.rules};
    FOR_EACH_MEMBER (member, group)
        request.members[request.count++] = member->reply.heap;
    if (!run->settings.is_dry_run) {
        const int status = ask_all(group, &request);
        if (status)
            return status;
        if ((run->is_resumed = have_one_token(group)))
            return 0;
    }
    request.action = BEGIN;
    request.token = ph_unique_number() | 1;
    return ask_all(group, &request);
}

/* A member that is idle, and gets no references, is not asked, and stays idle. */
static int mark(struct run *run) {
    struct group *group = run->group;
    const struct request request = {.action = MARK};
    int status = ask_all(group, &request);
    for (run->rounds = 1; !status; run->rounds++) {
        bool is_any = choose_unfinished(group);
        FOR_EACH_MEMBER (member, group) {
            if (has_blocks(member) && (status = forward_references(group, member)))
                return status;
            is_any |= member->is_asked;
        }
        if (!is_any)
            break;
        show_group_progress(group, false);
        status = ask(group, &request);
    }
    return status;
}

static int check_roots(const struct group *group) {
    FOR_EACH_MEMBER (member, group)
        if (member->reply.roots)
            return 0;
    warnx("no heap has a root, so a collection would free all of them");
    return EXIT_FAILURE;
}

/* No member finishes before all have swept, since that would keep the others from resuming. */
static int collect(struct run *run) {
    struct group *group = run->group;
    const struct request prepare = {PREPARE, .keeps_snapshot = run->settings.keeps_snapshots};
    int status;
    if ((status = open_members(group, run->settings.is_dry_run)) ||
        (status = check_members(group, !run->settings.is_dry_run)) ||
        (status = check_roots(group)) || (status = start(run)) || (status = mark(run)) ||
        (status = ask_until_done(group, &prepare)) || run->settings.is_dry_run)
        return status;
    run->may_have_freed = true;
    status = ask_until_done(group, &(struct request){.action = SWEEP});
    return status ? status : ask_until_done(group, &(struct request){.action = FINISH});
}

static json_t *json_report(const struct run *run) {
    json_t *list = need(json_array());
    FOR_EACH_MEMBER (member, run->group) {
        const struct reply *reply = &member->reply;
        json_push(list, "{so so so so so so so so}", "name", json_text(member->name), "used",
                  json_total(reply->used), "reached", json_total(reply->reached), "unreached",
                  json_total(reply->unreached), "freed", json_total(reply->freed), "spared",
                  json_total(reply->spared), "salvaged_pages", json_count(reply->salvaged_pages),
                  "snapshot", json_text(reply->snapshot[0] ? reply->snapshot : NULL));
    }
    return json_pack("{sb sb so so}", "is_dry_run", run->settings.is_dry_run, "is_resumed",
                     run->is_resumed, "rounds", json_count(run->rounds), "members", list);
}

static void print_report(const struct run *run) {
    bool has_snapshots = false;
    if (run->is_resumed)
        print("Resumed an earlier collection.\n\n");
    FOR_EACH_MEMBER (member, run->group) {
        const struct reply *reply = &member->reply;
        print("%s\n", member->name);
        print_total("  in use", reply->used);
        print_total("  reachable", reply->reached);
        print_total("  garbage", reply->unreached);
        if (!run->settings.is_dry_run)
            print_total("  freed", reply->freed);
        if (reply->spared.blocks)
            print_total("  spared", reply->spared);
        if (reply->salvaged_pages)
            print(LABEL "%" PRIu64 " damaged page%s had a good copy\n", "  salvaged",
                  reply->salvaged_pages, plural(reply->salvaged_pages));
        if (reply->snapshot[0])
            print(LABEL "%s\n", "  snapshot", shown(reply->snapshot).text);
        has_snapshots |= reply->snapshot[0] != '\0';
    }
    if (has_snapshots)
        print("\nThose snapshots have the heaps as they were before. On each of those heaps,\n"
              "  phalloc heap restore FILE SNAPSHOT   undoes the collection, and\n"
              "  phalloc heap prune FILE SNAPSHOT     gives the space back, with no undo after.\n");
}

static void report_failure(const struct run *run) {
    uint64_t token = 0;
    FOR_EACH_MEMBER (member, run->group)
        token = member->reply.token ? member->reply.token : token;
    warnx(run->may_have_freed ? "the sweep is unfinished; run this again to finish it"
                              : "this run has freed nothing");
    if (run->may_have_freed && run->settings.keeps_snapshots)
        warnx("to undo it, restore the snapshot %s in each heap that has one",
              undo_snapshot_name(token));
}

int collect_group(struct group *group, struct group_settings settings) {
    struct run run = {.group = group, .settings = settings};
    int status = collect(&run);
    hide_progress();
    if (status) {
        report_failure(&run);
        return status;
    }
    if (as_json)
        print_json(json_report(&run));
    else
        print_report(&run);
    FOR_EACH_MEMBER (member, group)
        if (member->reply.salvaged_pages)
            status = EXIT_DAMAGED;
    return status;
}

int cancel_group(struct group *group) {
    const int status = open_members(group, false);
    return status ? status : ask_all(group, &(struct request){.action = CANCEL});
}
