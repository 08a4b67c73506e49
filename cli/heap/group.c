/*
 * phalloc heap group
 *
 * A group is named by the sum of its files' identities. So the name itself proves that some files
 * are the whole group, and a copy or a replica, which has the name too, cannot pass for a member.
 */
#include "cli/heap/group.h"

#include <err.h>
#include <inttypes.h>

static bool forces, dissolves;

/* An empty heap has its address too. */
static bool overlap(struct ph_heap_range one, struct ph_heap_range other) {
    return one.address == other.address ||
           (one.address < ph_range_end(other) && other.address < ph_range_end(one));
}

static int check_addresses(const struct group *group) {
    for (size_t one = 0; one < group->count; one++)
        for (size_t other = 0; other < one; other++) {
            const struct member *first = group->members[other], *second = group->members[one];
            if (overlap(first->reply.heap.range, second->reply.heap.range)) {
                warnx("%s and %s overlap, so they cannot be in one group", first->name,
                      second->name);
                return EXIT_MISMATCH;
            }
        }
    return 0;
}

/* Those that have gone on to another group count too, in case a change of group was cut short. */
static int check_group_of(const struct group *group, const struct member *member) {
    const struct ph_membership wanted = member->reply.membership;
    uint64_t sum = 0, count = 0;
    FOR_EACH_MEMBER (other, group) {
        const struct ph_membership found = other->reply.membership;
        if (found.group == wanted.group || found.former == wanted.group) {
            sum += other->reply.heap.identity;
            count++;
        }
    }
    if (group_of_sum(sum) == wanted.group)
        return 0;
    if (count < wanted.members)
        warnx("%s: a member of its group is missing: it has %" PRIu64 ", of which %" PRIu64
              " %s given",
              member->name, wanted.members, count, count == 1 ? "was" : "were");
    else
        warnx("%s: one of these is a copy, a replica or a former member, and not in its group",
              member->name);
    if (group->count >= wanted.members)
        warnx("if these are the right heaps now, say so with `phalloc heap group --force`");
    return EXIT_MISMATCH;
}

static struct ph_membership membership_of_all(const struct group *group) {
    uint64_t sum = 0;
    FOR_EACH_MEMBER (member, group)
        sum += member->reply.heap.identity;
    return group->count > 1 ? (struct ph_membership){group_of_sum(sum), 0, group->count}
                            : (struct ph_membership){0};
}

static int check_groups(const struct group *group) {
    const uint64_t all = membership_of_all(group).group;
    int status = 0;
    FOR_EACH_MEMBER (member, group)
        if (!status && member->reply.membership.group && member->reply.membership.group != all)
            status = check_group_of(group, member);
    return status;
}

int check_members(const struct group *group, bool must_be_joined) {
    int status = check_addresses(group);
    if (status || (status = check_groups(group)) || !must_be_joined)
        return status;
    FOR_EACH_MEMBER (member, group)
        if (member->reply.membership.group != membership_of_all(group).group) {
            warnx("%s: it is not in one group with the others; if they may point into each other, "
                  "give them to `phalloc heap group` first",
                  member->name);
            return EXIT_MISMATCH;
        }
    return 0;
}

static int set_membership(struct group *group, struct ph_membership membership) {
    FOR_EACH_MEMBER (member, group) {
        if (member->reply.membership.group == membership.group)
            continue;
        FOR_EACH_MEMBER (other, group)
            other->is_asked = other == member;
        membership.former = member->reply.membership.group;
        const int status = ask(group, &(struct request){.action = JOIN, .membership = membership});
        if (status)
            return status;
    }
    return 0;
}

static int regroup(struct group *group) {
    const int status = open_members(group, false);
    if (status)
        return status;
    const struct ph_membership wanted =
        dissolves ? (struct ph_membership){0} : membership_of_all(group);
    int refusal = dissolves ? 0 : check_addresses(group);
    if (refusal || (!forces && (refusal = check_groups(group))) ||
        (refusal = set_membership(group, wanted)))
        return refusal;
    if (as_json)
        print_json(json_pack("{so}", "group", json_group(wanted)));
    else if (dissolves)
        print("%s can be collected alone now.\n", group->count == 1 ? "The heap" : "Each heap");
    else
        print("These %zu heaps can only be collected together now.\n", group->count);
    return 0;
}

static int group_heaps(char **operands) {
    struct group *group = start_members(operands);
    if (group->count < (dissolves ? 1U : 2U)) {
        end_members(group, EXIT_USAGE);
        usage_error(dissolves ? "expected FILE" : "a group needs two heaps or more");
    }
    return end_members(group, regroup(group));
}

const struct command heap_group = {
    .name = "group",
    .summary = "Declare heaps that point into each other",
    .description =
        "Makes the heaps one group, none of which can be collected without the others. Do so "
        "before a program stores a pointer from one into another. To add a heap, give it along "
        "with all members. No program may be writing any of them.\n\n"
        "It refuses to leave out a member of an existing group, which may still point into the "
        "rest. Force it if that heap is gone for good, or its replica has taken over.",
    .example = "phalloc heap group a.heap b.heap --remote 'ssh host phalloc heap serve c.heap'\n"
               "phalloc heap group --dissolve a.heap b.heap",
    .flags =
        (const struct flag[]){
            MEMBER_FLAGS,
            {"dissolve", .meaning = "Let each be collected alone again", .is_set = &dissolves},
            {"force", .meaning = "Do so even if members are missing", .is_set = &forces},
            JSON_FLAG,
            {0}},
    .operands = "FILE...",
    .max_operands = ANY_NUMBER,
    .run = group_heaps,
};
