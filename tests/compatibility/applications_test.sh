#!/usr/bin/env bash
# Programs that are hard on a replacement malloc must give the same answers as under glibc.
# shellcheck source=tests/compatibility/confined.sh
source "$(dirname "$0")/confined.sh"

# Debian's PHP opens each extension with RTLD_DEEPBIND.
compare_php() {
    local name options=()
    for name in dom simplexml xsl mbstring iconv intl sqlite3; do
        options+=(-d "extension=$name")
    done
    compare php once "$@" php --no-php-ini "${options[@]}" "$inputs/extensions.php" $((200 * scale))
}

test_php() {
    compare_php
}

test_php_without_its_own_allocator() {
    compare_php USE_ZEND_ALLOC=0
}

# start_server READY COMMAND...: returns once the server has logged READY.
start_server() {
    "${under[@]}" "${@:2}" >log 2>&1 &
    server=$!
    trap 'kill "$server"; cat log >&2' EXIT
    await "$server" grep -qs "$1" log
}

# stop_server SIGNAL COMPLAINT: a worker that died would have been replaced, but the log shows it.
stop_server() {
    kill -s "$1" "$server"
    wait "$server"
    assert_status 1 grep -E "$2|phalloc: " log >&2
    trap - EXIT
}

nginx_has_reloaded() {
    awk '/exited with code 0/ { workers++ } END { exit workers < 2 }' log
}

serve_pages() {
    local path url=http://127.0.0.1:8080 requests=$((1000 * scale))
    seq 10000 >numbers.txt
    start_server 'start worker process ' nginx -p "$PWD" -e stderr -c "$inputs/nginx.conf"
    for path in numbers.txt proxy/numbers.txt; do
        ab -q -n "$requests" -c 32 -H 'Accept-Encoding: gzip' "$url/$path" |
            grep -E '^(Complete|Failed|Non-2xx|HTML)'
        curl --disable --noproxy '*' -fsS --compressed "$url/$path" | cksum
        [[ $path == proxy/* ]] || { kill -HUP "$server" && await "$server" nginx_has_reloaded; }
    done
    stop_server QUIT '\[(emerg|alert|crit|error)\]'
}

test_nginx() {
    compare nginx serve_pages
}

serve_queries() {
    local bin
    bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
    unset "${!PG@}"
    export PGHOST=127.0.0.1 PGUSER=postgres
    "${under[@]}" "$bin/initdb" --no-sync --auth=trust --username=postgres data >/dev/null
    # On a slow machine autovacuum would have time to start, and logs an error when it is cancelled.
    start_server 'ready to accept' "$bin/postgres" -D data -h "$PGHOST" -k '' -c fsync=off \
        -c autovacuum=off
    "$bin/pgbench" --initialize --quiet 2>/dev/null
    "$bin/pgbench" --client=8 --transactions=$((200 * scale)) --random-seed=1 | grep '^number of'
    "$bin/psql" --no-psqlrc -v ON_ERROR_STOP=1 --file "$inputs/accounts.sql"
    stop_server INT 'ERROR|PANIC|terminated by'
}

test_postgresql() {
    compare postgres serve_queries
}

render_page() {
    "${under[@]}" HOME="$PWD" timeout 120 chromium --headless --disable-gpu --disable-quic \
        --no-first-run --disable-background-networking --disable-component-update --disable-sync \
        --user-data-dir=profile --dump-dom "file://$inputs/page.html" 2>log |
        grep -o '<title>done .*</title>' || fail "$(<log)"
}

# The other two would take more to download than all the rest.
if is_full; then
    # Its malloc is its own, so phalloc must be loaded and yet keep out of the way.
    test_chromium() {
        compare_output render_page
        jq -se 'any(.program == "chromium")' reports/* >/dev/null
    }

    test_rust_with_its_own_allocator() {
        rustc -O --edition 2021 "$inputs/two_heaps.rs"
        compare_command "$PWD/two_heaps"
    }
fi

run_tests "$@"
