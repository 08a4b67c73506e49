/* phalloc heap serve: one member of a group (protocol.h) */
#include "cli/heap/protocol.h"
#include "cli/heap/undo.h"
#include "lib/os/core/clock.h"

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <unistd.h>

/* A member replies after this much work, so that the others get its references soon. */
#define TURN (100 * PH_MILLISECOND)

/* Each action is allowed in some states only, so that no request can sweep before the marking. */
enum state { CLOSED, OPENED, MARKING, PREPARING, PREPARED, SWEPT, FINISHED };

/* A function that returns an int gives 0, or reports a failure and gives an exit status. */
struct server {
    const char *path;
    struct ph_channel *channel;
    enum state state;
    bool is_dry_run;
    struct reply reply;
    struct ph_references references[MAX_REFERENCES_PER_REPLY];
    size_t count; /* of those, to go with the reply */
};

static int status_of(bool succeeded) {
    return succeeded ? 0 : complain("");
}

/* A coordinator that has stopped listening has said why. */
static int check(const struct server *server, bool succeeded) {
    if (!succeeded && server->channel->error != EPIPE)
        warnx("%s: the connection to the coordinator %s", server->path,
              ph_channel_problem(server->channel));
    return succeeded ? 0 : EXIT_FAILURE;
}

static int open_heap(struct server *server, const struct request *request) {
    static struct ph_tool_roots roots;
    struct ph_tool_info info;
    server->is_dry_run = request->is_dry_run;
    if (!(server->is_dry_run ? ph_tool_open(server->path, false) : ph_tool_map(server->path)))
        return complain("");
    server->state = OPENED;
    if (!ph_tool_describe(NULL, &info) || !ph_tool_roots(NULL, &roots))
        return complain("");
    server->reply.heap =
        (struct identified_range){info.identity, {info.address, info.state.slices}};
    server->reply.membership = info.membership;
    server->reply.roots = roots.count;
    return 0;
}

/* A collection that was stopped has not looked into the heaps of the new group. */
static int join(struct server *server, const struct request *request) {
    server->reply.membership = request->membership;
    return status_of(ph_tool_collect_cancel() && ph_tool_set_membership(request->membership));
}

/* Lists the other members. Returns whether this one is there too, and its whole group. */
static bool find_peers(const struct server *server, const struct request *request,
                       struct ph_peers *peers) {
    const uint64_t group = server->reply.membership.group;
    uint64_t sum = 0;
    for (size_t index = 0; index < request->count; index++) {
        const struct identified_range member = request->members[index];
        sum += member.identity;
        if (member.identity != server->reply.heap.identity)
            peers->ranges[peers->count++] = member.range;
    }
    return peers->count + 1 == request->count &&
           (server->is_dry_run || (group ? group == group_of_sum(sum) : !peers->count));
}

static int start(struct server *server, const struct request *request) {
    const bool resumes = request->action == RESUME;
    struct ph_peers peers = {.token = resumes ? 0 : request->token};
    if (!ph_channel_require(server->channel,
                            find_peers(server, request, &peers) && (resumes || peers.token)))
        return check(server, false);
    const unsigned rules = (unsigned)request->rules;
    server->state = OPENED;
    if (server->is_dry_run ? !ph_tool_walk_start(NULL, request->memory, rules, &peers)
                           : !ph_tool_collect_start(request->memory, rules, &peers))
        return complain("");
    server->state = !resumes || ph_tool_findings().is_resumed ? MARKING : OPENED;
    return 0;
}

/* A lost page may have pointed into any member, so none of them may free anything. */
static int refuse_damage(const struct server *server) {
    warnx("%s: the file is damaged: the page at %p cannot be read", server->path,
          (void *)(ph_tool_findings().base + ph_tool_findings().progress->first_lost));
    if (!server->is_dry_run)
        ph_tool_collect_cancel();
    return EXIT_DAMAGED;
}

static bool is_idle(struct ph_tool_findings found) {
    return found.is_idle || found.progress->stage >= PH_DISK_STAGE_COUNT;
}

static bool has_much_to_send(struct ph_tool_findings found) {
    return is_idle(found) || found.unsent >= MAX_REFERENCES_PER_REPLY;
}

static bool is_counted(struct ph_tool_findings found) {
    return found.is_collection ? found.is_sweeping : found.progress->stage == PH_DISK_STAGE_DONE;
}

static bool is_swept(struct ph_tool_findings found) {
    return found.status.swept_slices >= found.progress->slices;
}

static bool is_complete(struct ph_tool_findings found) {
    return found.is_complete;
}

/* Takes steps for one turn, or until the goal is reached, which sets `is_done`. */
static int work(struct server *server, bool (*is_reached)(struct ph_tool_findings)) {
    for (const uint64_t start = ph_now();;) {
        const struct ph_tool_findings found = ph_tool_findings();
        if (found.progress->lost_pages)
            return refuse_damage(server);
        if ((server->reply.is_done = is_reached(found)) || ph_now() - start >= TURN)
            return 0;
        if (!(server->is_dry_run ? ph_tool_walk_step(NULL) : ph_tool_collect_step()))
            return complain("");
    }
}

static int mark(struct server *server) {
    const int status = work(server, has_much_to_send);
    if (status)
        return status;
    if (!ph_tool_take_references(server->references, COUNT(server->references), &server->count))
        return complain("");
    server->reply.is_done = is_idle(ph_tool_findings()) && !ph_tool_findings().unsent;
    return 0;
}

static int prepare(struct server *server, const struct request *request) {
    ph_tool_end_marking();
    server->state = PREPARING;
    const int status = work(server, is_counted);
    if (status || !server->reply.is_done)
        return status;
    server->state = server->is_dry_run ? FINISHED : PREPARED;
    return request->keeps_snapshot && !server->is_dry_run ? snapshot_before_sweep() : 0;
}

static int sweep(struct server *server) {
    const int status = work(server, is_swept);
    server->state = server->reply.is_done ? SWEPT : PREPARED;
    return status;
}

static int finish(struct server *server) {
    const int status = work(server, is_complete);
    if (status || !server->reply.is_done)
        return status;
    server->state = FINISHED;
    if (!drop_snapshot_if_nothing_freed())
        return complain("");
    struct undo undo = find_undo();
    (void)snprintf(server->reply.snapshot, sizeof server->reply.snapshot, "%s",
                   undo.snapshot ? undo.snapshot : "");
    free_undo(undo);
    return 0;
}

static bool is_allowed(const struct server *server, enum action action) {
    const enum state state = server->state;
    switch (action) {
    case OPEN:
        return state == CLOSED;
    case WAIT:
        return state != CLOSED;
    case JOIN:
    case CANCEL:
    case RESUME:
        return state == OPENED && !server->is_dry_run;
    case BEGIN:
        return state == OPENED || state == MARKING;
    case MARK:
        return state == MARKING;
    case PREPARE:
        return state == PREPARING || (state == MARKING && is_idle(ph_tool_findings()));
    case SWEEP:
        return state == PREPARED;
    default:
        return state == SWEPT;
    }
}

static int act(struct server *server, const struct request *request) {
    switch (request->action) {
    case OPEN:
        return open_heap(server, request);
    case WAIT:
        return 0;
    case JOIN:
        return join(server, request);
    case CANCEL:
        return status_of(ph_tool_collect_cancel());
    case RESUME:
    case BEGIN:
        return start(server, request);
    case MARK:
        return mark(server);
    case PREPARE:
        return prepare(server, request);
    case SWEEP:
        return sweep(server);
    default:
        return finish(server);
    }
}

static void describe_collection(struct reply *reply) {
    const struct ph_tool_findings found = ph_tool_findings();
    reply->token = found.status.token;
    reply->swept_slices = found.status.swept_slices;
    reply->salvaged_pages = found.progress->salvaged_pages;
    reply->used = found.progress->used;
    reply->reached = found.progress->reached;
    reply->unreached = found.progress->unreached;
    reply->freed = found.status.freed;
    reply->spared = found.status.spared;
}

static int answer(struct server *server, struct ph_channel_frame frame) {
    struct ph_channel *channel = server->channel;
    struct request request;
    if (!parse_request(channel, frame, &request) ||
        !ph_channel_require(channel, is_allowed(server, (enum action)request.action)))
        return check(server, false);
    server->count = 0;
    server->reply.is_done = true;
    const int status = act(server, &request);
    if (status)
        return status;
    if (server->state >= MARKING)
        describe_collection(&server->reply);
    return check(server, write_references(channel, server->references, server->count) &&
                             write_reply(channel, &server->reply));
}

static int take_in(struct server *server, struct ph_channel_frame frame) {
    size_t count = 0;
    if (!ph_channel_require(server->channel, server->state == MARKING) ||
        !parse_references(server->channel, frame, server->references, &count, REFERENCES_PER_FRAME))
        return check(server, false);
    for (size_t index = 0; index < count; index++)
        if (!ph_tool_mark_references(server->references[index]))
            return complain("");
    return 0;
}

/* Whatever has ended the session, the marking is saved for the next. */
static int close_heap(const struct server *server, int status) {
    if (server->is_dry_run)
        ph_tool_close();
    if (server->state == CLOSED || server->is_dry_run)
        return status;
    ph_tool_collect_stop();
    const bool commits = !status && (server->state == OPENED || server->state == FINISHED);
    return ph_tool_unmap(commits) ? status : complain("");
}

int serve(const char *path, struct ph_channel *channel) {
    struct server *server = need(calloc(1, sizeof *server));
    server->path = path;
    server->channel = channel;
    int status =
        check(server, ph_channel_greet(channel, GROUP_GREETING) && ph_channel_flush(channel));
    if (!status && !ph_channel_has_ended(channel))
        status = check(server, !channel->error && ph_channel_expect(channel, GROUP_GREETING));
    for (struct ph_channel_frame frame; !status && !ph_channel_has_ended(channel);) {
        status = check(server, !channel->error && ph_channel_read(channel, &frame));
        if (!status)
            status =
                frame.type == FRAME_REFERENCES ? take_in(server, frame) : answer(server, frame);
    }
    status = close_heap(server, status);
    free(server);
    return status;
}

static int serve_input(char **operands) {
    static struct ph_channel channel = {.input = STDIN_FILENO, .output = STDOUT_FILENO};
    if (isatty(STDIN_FILENO) || isatty(STDOUT_FILENO))
        usage_error("this is for `phalloc heap gc --remote` to run, without a terminal");
    channel.timeout = timeout_flag(DEFAULT_TIMEOUT);
    (void)signal(SIGPIPE, SIG_IGN);
    return serve(operands[0], &channel);
}

const struct command heap_serve = {
    .name = "serve",
    .summary = "Let gc on another machine collect a heap",
    .description =
        "Answers `phalloc heap gc` or `phalloc heap group` on standard input and output, "
        "for this one file. It opens no port, and trusts whoever runs it.",
    .example = "phalloc heap gc a.heap --remote 'ssh host phalloc heap serve b.heap'",
    .flags = (const struct flag[]){TIMEOUT_FLAG, {0}},
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .run = serve_input,
};
