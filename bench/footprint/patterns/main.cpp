// Runs one pattern, then obeys the commands that bench/footprint/session.py describes.
//
//     run-pattern --list
//     run-pattern NAME
//     run-pattern NAME --worst-calls    prints the longest malloc and free in seconds, and exits

#include "call_times.hpp"
#include "pattern.hpp"

#include <malloc.h>
#include <semaphore.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <string_view>
#include <thread>

namespace {

enum Message : char { done = '.', do_light_work = 'l', do_trim = 't' };

const Pattern *chosen;
// This process's end of a socket to each of its workers.
std::vector<int> worker_sockets;

std::vector<const Pattern *> &patterns() {
    static std::vector<const Pattern *> all;
    return all;
}

void send_message(int descriptor, char message) {
    if (write(descriptor, &message, 1) != 1)
        err(EXIT_FAILURE, "write");
}

void await_worker(int socket) {
    char reply;
    if (read(socket, &reply, 1) != 1)
        errx(EXIT_FAILURE, "a worker failed");
}

[[noreturn]] void obey_commands(int input, int output) {
    send_message(output, done);
    for (char command; read(input, &command, 1) == 1; send_message(output, done)) {
        for (int socket : worker_sockets) {
            send_message(socket, command);
            await_worker(socket);
        }
        if (command == do_light_work)
            chosen->light_work();
        else if (command == do_trim)
            malloc_trim(0);
    }
    _exit(EXIT_SUCCESS);
}

} // namespace

Pattern::Pattern(const char *its_name, Work its_work, Work its_light_work)
    : name(its_name), work(std::move(its_work)), light_work(std::move(its_light_work)) {
    patterns().push_back(this);
}

void heartbeat() {
    for (char *block : {new_filled_block(24), new_filled_block(72), new_filled_block(200),
                        new_filled_block(520), new_filled_block(1000)})
        consume(block);
}

void on_sleeping_threads(size_t threads, Start start, const NumberedWork &work) {
    sem_t finished;
    sem_init(&finished, 0, 0);
    for (size_t thread = 0; thread < threads; thread++) {
        std::thread([&, thread] {
            work(thread);
            sem_post(&finished);
            for (;;)
                pause();
        }).detach();
        if (start == Start::in_turn)
            sem_wait(&finished);
    }
    if (start == Start::at_once)
        repeat(threads, [&] { sem_wait(&finished); });
}

void in_workers(size_t workers, const NumberedWork &work) {
    for (size_t worker = 0; worker < workers; worker++) {
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
            err(EXIT_FAILURE, "socketpair");
        worker_sockets.push_back(ends[0]);
        if (fork() == 0) {
            std::ranges::for_each(worker_sockets, close);
            worker_sockets.clear();
            work(worker);
            obey_commands(ends[1], ends[1]);
        }
        close(ends[1]);
        await_worker(ends[0]);
    }
}

int main(int argc, char **argv) {
    const std::string_view name = argc > 1 ? argv[1] : "", option = argc > 2 ? argv[2] : "";
    if (name == "--list") {
        for (const Pattern *pattern : patterns())
            puts(pattern->name);
        return EXIT_SUCCESS;
    }
    const auto found = std::ranges::find(patterns(), name, &Pattern::name);
    if (found == patterns().end() || argc > 3 || (argc == 3 && option != "--worst-calls"))
        errx(EXIT_FAILURE, "usage: run-pattern --list | NAME [--worst-calls]");
    chosen = *found;
    if (option.empty()) {
        chosen->work();
        obey_commands(STDIN_FILENO, STDOUT_FILENO);
    }
    const WorstCalls worst = time_calls([] {
        chosen->work();
        chosen->light_work();
    });
    printf("%.9f %.9f\n", worst.malloc_seconds, worst.free_seconds);
    return EXIT_SUCCESS;
}
