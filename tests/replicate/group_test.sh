#!/usr/bin/env bash
# Collecting groups of heaps, against the exact model of tests/replicate/web.c.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
PATH=$build/cli:$PATH

web=$build/tests/replicate/web

# garbage [RULE]: how many nodes are left that nothing leads to. It fails if another is gone.
garbage() {
    "$web" check "${1-past-end}" a b c
}

make_web() {
    "$web" make "${1-1}" 1500 a b c
    before=$(garbage)
    ((before > 100))
}

# make_group SEED OTHER...
make_group() {
    make_web "$1"
    phalloc heap group a b c "${@:2}" >/dev/null
}

# refused STATUS PATTERN ARGUMENT...: and nothing has been freed.
refused() {
    assert_status "$1" phalloc heap "${@:3}" 2>errors
    assert_matches "$(<errors)" "*$2*"
    assert_equal "$(garbage)" "$before"
}

# collect FILTER ARGUMENT...: what jq makes of the report.
collect() {
    phalloc heap gc --json "${@:2}" >report
    jq -c "$1" report
}

test_exactly_the_garbage_is_freed_under_each_rule() {
    make_web
    assert_equal "$(collect '[.members[].unreached.blocks] | add' --dry-run a b c)" "$before"
    refused 6 'not in one group*phalloc heap group' gc a b c
    phalloc heap group a b c >/dev/null
    assert_equal "$(collect '[.members[].freed.blocks] | add' --memory 0 a b c)" "$before"
    assert_equal "$(garbage) $(jq '.rounds > 20' report)" '0 true'
    before=$(garbage no-past-end)
    ((before > 100))
    assert_equal "$(collect '[.members[].freed.blocks] | add' --no-past-end c a b)" "$before"
    assert_equal "$(garbage no-past-end)" 0
    before=$(garbage aligned)
    ((before > 100))
    assert_equal "$(collect '[.members[].freed.blocks] | add' --aligned --no-past-end a b c)" "$before"
    assert_equal "$(garbage aligned)" 0
}

test_it_can_be_undone() {
    make_group 2
    local name snapshot
    snapshot=$(collect '[.members[].snapshot] | unique[]' a b c | tr -d '"')
    assert_equal "$(garbage)" 0
    for name in a b c; do
        phalloc heap restore "$name" "$snapshot" >/dev/null
    done
    refused 6 'belongs to a group of 3' gc a
    assert_equal "$(collect '[.members[].snapshot] | unique' --no-snapshot a b c)" '[null]'
    assert_equal "$(garbage)" 0
}

test_a_member_is_never_collected_without_the_others() {
    make_group 1
    assert_equal "$(phalloc heap info --json b | jq .group.members)" 3
    refused 6 'belongs to a group of 3' gc a
    refused 6 'belongs to a group of 3' gc --dry-run a
    refused 6 'is missing: it has 3, of which 2' gc a b
    refused 6 'is missing' gc --remote 'phalloc heap serve a'
    refused 6 'is missing' group a b
    refused 6 'is missing' group --dissolve a
    refused 1 'No such file*freed nothing' gc a b gone
    refused 1 'cut*freed nothing' gc a b --remote false
    refused 1 'not come from the right phalloc command' gc a b --remote 'echo Welcome'
    refused 4 'already open for writing' gc a b c c
    assert_matches "$(PHALLOC_PERSIST=b LD_PRELOAD=$library ls 2>&1)" '*group*ordinary memory*'
    phalloc heap copy a copy >/dev/null
    phalloc heap send a | phalloc heap receive replica >/dev/null
    refused 6 'belongs to a group' gc copy
    refused 6 'belongs to a group' gc replica
    refused 6 'a replica*--force' gc replica b c
    refused 6 'overlap' gc a b c copy
}

# Such a release checks the two versions at byte 16 of each copy of the header.
test_a_release_that_knows_no_groups_cannot_open_a_member() {
    gunzip <"$sources/tests/persist/version1.heap.gz" >old
    "$web" empty empty
    phalloc heap group old empty >/dev/null
    assert_equal "$(od -An -tu4 -j16 -N8 old | xargs) $(od -An -tu4 -j4112 -N8 old | xargs)" '2 2 2 2'
    phalloc heap verify old >/dev/null
}

test_a_group_can_grow_take_a_replica_and_dissolve() {
    make_web
    phalloc heap group a b >/dev/null
    phalloc heap group --dissolve a b >/dev/null
    phalloc heap send b >backup
    phalloc heap group a b >/dev/null
    phalloc heap receive b <backup >/dev/null
    refused 6 'belongs to a group of 2' gc b
    phalloc heap send b | phalloc heap receive replica >/dev/null
    phalloc heap group a b c >/dev/null
    mv b old && mv replica b
    phalloc heap group --force a b c >/dev/null
    refused 6 'is missing' gc a old c
    phalloc heap gc a b c >/dev/null
    assert_equal "$(garbage)" 0
    phalloc heap group --dissolve a b c >/dev/null
    phalloc heap gc --dry-run a >/dev/null
}

test_a_heap_that_is_being_written_stops_it_and_an_empty_one_does_not() {
    "$build/tests/cli/sample" make busy >/dev/null
    "$web" empty empty
    make_group 1 busy empty
    "$build/tests/cli/sample" count busy &
    local program=$!
    await $program sh -c 'phalloc heap info busy | grep -q "has it open"'
    refused 4 'busy: the file is locked' gc a b c busy empty
    kill $program
    wait $program || true
    assert_equal "$(phalloc heap info --json empty | jq .heap_bytes)" 0
    phalloc heap gc a b c busy empty >/dev/null
    assert_equal "$(garbage)" 0
}

test_damage_in_one_member_keeps_all_from_freeing() {
    "$build/tests/cli/sample" make damaged >/dev/null
    make_group 1 damaged
    local offset
    offset=$(grep -obUa needle damaged | sed -n '600s/:.*//p')
    printf x | dd of=damaged bs=1 seek="$offset" conv=notrunc status=none
    refused 3 'damaged: the file is damaged*freed nothing' gc a b c damaged
}

# Serves b, and after BYTES of requests cuts the connection, or kills the server as well.
serve_until() {
    local ending=true
    [[ $2 == cut ]] || ending="kill -9 \$(cat pid)"
    echo "{ dd bs=1 count=$1 status=none; $ending; } | sh -c 'echo \$\$ >pid; exec phalloc heap serve b'"
}

# A program runs between some of the attempts, and reuses what has been freed by then.
test_it_resumes_wherever_a_member_is_cut_off_or_killed() {
    make_group 3
    mkdir start
    cp --sparse=always a b c model start
    phalloc heap gc a c --remote 'tee requests | phalloc heap serve b' >/dev/null
    local bytes resumed=0 turn=0 total
    total=$(stat -c %s requests)
    # The last three requests prepare, sweep and finish.
    for bytes in 300 $((total / 8)) $((total / 3)) $((total / 2)) $((total - 250)) \
        $((total - 150)) $((total - 50)); do
        for how in cut kill; do
            cp --sparse=always start/* .
            assert_status 1 phalloc heap gc a c --remote "$(serve_until "$bytes" $how)" 2>/dev/null
            if ((++turn % 3 == 0)); then
                "$web" change $turn 200 a b c
                phalloc heap gc a b c >/dev/null
                # The new edges may lie just past the ends of nodes that were garbage at the cut.
                garbage no-past-end >/dev/null
                "$web" change 0 0 a b c
            fi
            [[ $(collect .is_resumed b c a) == false ]] || resumed=$((resumed + 1))
            assert_equal "$(garbage)" 0
        done
    done
    ((resumed >= 6))
}

test_it_starts_afresh_if_one_member_has_lost_its_work() {
    make_group 4
    assert_status 1 phalloc heap gc a c --remote "$(serve_until 3000 cut)" 2>/dev/null
    assert_equal "$(phalloc heap info --json c | jq .is_collecting)" true
    phalloc heap gc --cancel c >/dev/null
    "$web" change 1 200 a b c
    assert_equal "$(collect .is_resumed a b c) $(garbage)" 'false 0'
}

# Runs in a network namespace with no route out. Host N is another, at 10.77.N.2.
three_hosts() {
    local names=(a b c) number hosts=() link="python3 $sources/tests/replicate/link.py"
    trap 'kill "${hosts[@]}"' EXIT
    for number in 0 1 2; do
        mkfifo "go$number"
        # shellcheck disable=SC2016 # for the inner shell
        unshare --net sh -c 'echo ready && read -r _ <"go$0" && ip address add "10.77.$0.2/24" dev eth &&
            ip link set eth up && exec "$@"' $number python3 "$sources/tests/replicate/link.py" \
            listen "10.77.$number.2" phalloc heap serve --timeout 1min "${names[number]}" \
            >"host$number" &
        hosts+=($!)
        await $! grep -qs ready "host$number"
        ip link add "to$number" type veth peer name eth netns $!
        ip address add "10.77.$number.1/24" dev "to$number"
        ip link set "to$number" up
        echo >"go$number"
        await $! grep -q listening "host$number"
    done
    assert_equal "$(ip route show default)" ''
    local two=(--remote "$link connect 10.77.0.2" --remote "$link connect 10.77.2.2")
    make_web 5
    phalloc heap group "${two[@]}" --remote "$link connect 10.77.1.2" >/dev/null
    refused 6 'is missing' gc "${two[@]}"
    # The link goes down in the middle of the marking, with no word to either end.
    assert_status 1 phalloc heap gc --timeout 3s "${two[@]}" \
        --remote "exec $link connect 10.77.1.2 3000 'ip link set to1 down'" 2>errors
    assert_matches "$(<errors)" '*stalled*freed nothing*'
    ip link set to1 up
    await "${hosts[1]}" sh -c 'phalloc heap info b | grep -q "writer *none"'
    assert_equal "$(garbage)" "$before"
    collect '[.members[].freed.blocks] | add' "${two[@]}" --remote "$link connect 10.77.1.2" >freed
    assert_equal "$(<freed) $(garbage)" "$before 0"
    trap - EXIT
    kill "${hosts[@]}"
}

test_three_hosts_in_network_namespaces() {
    local isolated=(unshare --user --map-root-user --net)
    PATH=$PATH:/usr/sbin:/sbin
    "${isolated[@]}" unshare --net ip link add type veth 2>/dev/null ||
        skip 'network namespaces with veth devices are refused, or ip is missing'
    export sources build web
    "${isolated[@]}" bash -euc "$(declare -f); three_hosts"
}

run_tests "$@"
