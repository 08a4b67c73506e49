"""Times a client against a server, on a Unix socket of their own, and prints JSON.

    LD_PRELOAD=build/.libs/libphalloc.so python3 bench/serve.py redis

Only the server gets the preload, and the loader's log must show that its calls went there.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

SHOP = str(Path(__file__).resolve().parent / "inputs" / "shop.rb")
# In the temporary directory, where both processes run.
SOCKET = "socket"
LOADER_LOG = "bindings"
REDIS_SERVER = ("redis-server", "--port", "0", "--unixsocket", SOCKET, "--save", "")
# Both are far beyond need. Together they end before the runner's own limit, which would leave the
# server behind.
START_SECONDS, CLIENT_SECONDS = 10, 60


def redis_benchmark(requests: int, arguments: str) -> str:
    return f"redis-benchmark -s {SOCKET} -q -c 16 -P 64 -n {requests} {arguments}"


@dataclass(frozen=True)
class Service:
    server: list[str]
    clients: list[list[str]]
    # The start of the name of the file that makes the server's calls to malloc.
    caller: str
    # The part of the clients' output that is the same in every run.
    answer: Callable[[str], str]


SERVICES = {
    "redis": Service(
        list(REDIS_SERVER),
        [
            redis_benchmark(60_000, "-r 50000 -d 100 -t set,get,sadd,zadd,lpush,lpop").split(),
            redis_benchmark(30_000, "-r 50000 -d 1500 -t set").split(),
            redis_benchmark(60_000, "-r 2000 append log:__rand_int__ __rand_int__").split(),
            redis_benchmark(60_000, "-r 2000 hset user:__rand_int__ __rand_int__ 1").split(),
            ["redis-cli", "-s", SOCKET, "flushall", "sync"],
        ],
        "redis-server",
        lambda output: output.split()[-1],
    ),
    "ruby-server": Service(
        ["ruby", SHOP, "serve", SOCKET], [["ruby", SHOP, "visit", SOCKET]], "libruby", str
    ),
}


def logged_preload(library: str) -> dict[str, str]:
    """The variables that preload a library, or glibc, and log the bindings in LOADER_LOG.PID."""
    # Debian's redis-server is linked to jemalloc, so even glibc's malloc has to be preloaded.
    library = os.path.abspath(library) if "/" in library else library or "libc.so.6"
    return {"LD_PRELOAD": library, "LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": LOADER_LOG}


def binding_fault(log: str, caller: str, library: str) -> str | None:
    """What is wrong, unless the caller's malloc, realloc and free are all the library's."""
    bindings = re.findall(r"binding file (\S+) \[0\] to (.+) \[0\]: normal symbol `(\w+)'", log)
    # A program at a fixed address binds a function's address to its own stub, which binds again.
    bindings = [binding for binding in bindings if binding[0] != binding[1]]
    for function in ("malloc", "realloc", "free"):
        files = {
            Path(target).name
            for source, target, symbol in bindings
            if symbol == function and Path(source).name.startswith(caller)
        }
        if files != {Path(library).name}:
            return f"{caller}'s {function} is in {', '.join(files) or 'no file'}, not {library}"
    return None


def await_socket(is_running: Callable[[], bool] = lambda: True) -> None:
    deadline = time.monotonic() + START_SECONDS
    while is_running() and time.monotonic() < deadline:
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(SOCKET) == 0:
                return
        time.sleep(0.005)
    sys.exit("the server did not start")


def run_clients(service: Service, server: subprocess.Popen[bytes]) -> dict[str, object]:
    await_socket(lambda: server.poll() is None)
    start = time.perf_counter()
    output = "".join(
        subprocess.check_output(client, text=True, timeout=CLIENT_SECONDS)
        for client in service.clients
    )
    seconds = time.perf_counter() - start
    peak = Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return {"seconds": seconds, "peak_bytes": int(peak) * 1024, "answer": service.answer(output)}


def measure(service: Service) -> dict[str, object]:
    settings = logged_preload(os.environ.pop("LD_PRELOAD", ""))
    with TemporaryDirectory() as directory:
        os.chdir(directory)
        server = subprocess.Popen(
            service.server, env=os.environ | settings, stdout=subprocess.DEVNULL
        )
        try:
            report = run_clients(service, server)
        finally:
            server.kill()
            server.wait()
        log = Path(f"{LOADER_LOG}.{server.pid}").read_text()
    if fault := binding_fault(log, service.caller, settings["LD_PRELOAD"]):
        sys.exit(fault)
    return report


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in SERVICES:
        sys.exit(f"usage: serve.py {'|'.join(SERVICES)}")
    # The runner's time limit must not leave the server behind.
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("it took too long"))
    print(json.dumps(measure(SERVICES[sys.argv[1]])))
