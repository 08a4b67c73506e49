/* Starts the members of a group, and talks to them. */
#include "cli/heap/group.h"

#include "lib/os/core/clock.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *commands[PH_MAX_MEMBERS];
static size_t command_count;

static void make_room(size_t members) {
    if (members == PH_MAX_MEMBERS)
        usage_error("a group can have only %d heaps", PH_MAX_MEMBERS);
}

void add_remote_member(const char *command) {
    make_room(command_count);
    commands[command_count++] = command;
}

bool has_remote_members(void) {
    return command_count;
}

static void close_channel(struct member *member) {
    if (member->channel.input < 0)
        return;
    close(member->channel.input);
    close(member->channel.output);
    member->channel.input = member->channel.output = -1;
}

/* A local member is a process too: each has one heap open, and they use several processors. */
static _Noreturn void become_member(struct member *member, bool is_remote, int input, int output) {
    if (!is_remote) {
        member->channel = (struct ph_channel){.input = input, .output = output};
        exit(serve(member->name, &member->channel));
    }
    (void)signal(SIGPIPE, SIG_DFL);
    if (dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0)
        execl("/bin/sh", "sh", "-c", member->name, NULL);
    err(EXIT_FAILURE, "cannot run /bin/sh");
}

static void start_member(struct group *group, const char *name, bool is_remote) {
    make_room(group->count);
    struct member *member = group->members[group->count++] = need(calloc(1, sizeof *member));
    int requests[2], replies[2];
    member->name = name;
    member->channel.timeout = timeout_flag(DEFAULT_TIMEOUT);
    if (pipe2(requests, O_CLOEXEC) != 0 || pipe2(replies, O_CLOEXEC) != 0 ||
        (member->process = fork()) < 0)
        err(EXIT_FAILURE, "cannot start a process for %s", name);
    member->channel.input = replies[0];
    member->channel.output = requests[1];
    if (!member->process) {
        FOR_EACH_MEMBER (each, group)
            close_channel(each);
        become_member(member, is_remote, requests[0], replies[1]);
    }
    close(requests[0]);
    close(replies[1]);
}

struct group *start_members(char **files) {
    static struct group group;
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL);
    for (; *files; files++)
        start_member(&group, *files, false);
    for (size_t index = 0; index < command_count; index++)
        start_member(&group, commands[index], true);
    return &group;
}

/* Returns a member's exit status. A command whose connection is dead may need to be killed. */
static int await_end(struct member *member) {
    const uint64_t start = ph_now(), timeout = member->channel.timeout;
    int status = 0;
    close_channel(member);
    while (member->process && waitpid(member->process, &status, WNOHANG) == 0) {
        if (member->channel.error == ETIMEDOUT || (timeout && ph_now() - start > timeout))
            kill(member->process, SIGKILL);
        ph_sleep_for(PH_MILLISECOND);
    }
    member->process = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

int end_members(struct group *group, int status) {
    hide_progress();
    FOR_EACH_MEMBER (member, group)
        close_channel(member);
    FOR_EACH_MEMBER (member, group) {
        const bool has_failed = await_end(member);
        if (has_failed && !status) {
            warnx("%s: it has failed as it ended", member->name);
            status = EXIT_FAILURE;
        }
    }
    return status;
}

/* A member that has ended has said why, and its status tells a locked file from a damaged one. */
static int lose(struct member *member) {
    hide_progress();
    const int code = member->channel.error;
    if (code != ENODATA && code != EPIPE) {
        warnx("%s: the connection %s", member->name, ph_channel_problem(&member->channel));
        return EXIT_FAILURE;
    }
    const int status = await_end(member);
    warnx("%s: this member has failed, or its connection has been cut", member->name);
    return status == EXIT_DAMAGED || status == EXIT_BUSY ? status : EXIT_FAILURE;
}

static bool read_reply(struct member *member) {
    struct ph_channel *channel = &member->channel;
    member->count = 0;
    for (struct ph_channel_frame frame; ph_channel_read(channel, &frame);) {
        if (frame.type != FRAME_REFERENCES)
            return parse_reply(channel, frame, &member->reply);
        if (!parse_references(channel, frame, member->references, &member->count,
                              COUNT(member->references)))
            break;
    }
    return false;
}

int ask(struct group *group, const struct request *request) {
    static const struct request wait = {.action = WAIT};
    FOR_EACH_MEMBER (member, group)
        if (!write_request(&member->channel, member->is_asked ? request : &wait))
            return lose(member);
    FOR_EACH_MEMBER (member, group)
        if (!read_reply(member))
            return lose(member);
    return 0;
}

int open_members(struct group *group, bool is_dry_run) {
    FOR_EACH_MEMBER (member, group) {
        member->is_asked = true;
        if (!ph_channel_expect(&member->channel, GROUP_GREETING) ||
            !ph_channel_greet(&member->channel, GROUP_GREETING))
            return lose(member);
    }
    return ask(group, &(struct request){.action = OPEN, .is_dry_run = is_dry_run});
}

int forward_references(const struct group *group, struct member *member) {
    static struct ph_references chosen[MAX_REFERENCES_PER_REPLY];
    const struct ph_heap_range range = member->reply.heap.range;
    FOR_EACH_MEMBER (source, group) {
        size_t count = 0;
        for (size_t index = 0; index < source->count; index++)
            if (source->references[index].address >= range.address &&
                source->references[index].address <= ph_range_end(range))
                chosen[count++] = source->references[index];
        if (!write_references(&member->channel, chosen, count))
            return lose(member);
        member->is_asked |= count > 0;
    }
    return 0;
}
