// A key-value server with a thread for each client, on a Unix socket. What it has acknowledged
// survives a kill or a power cut. A standby answers reads from a replica, and can take over.
//
//     c++ server.cc $(pkg-config --cflags --libs phalloc) -o server
//     ./server main.heap main.socket &
//     phalloc heap send --follow main.heap | phalloc heap receive copy.heap &
//     ./server copy.heap copy.socket --standby &
//
// Each request is a line, and so is its answer: OK and any value, NONE, or ERROR and the cause.
//
//     GET key
//     SET key value
//     DELETE key
//     ADD key number [key number]...   all of the sums or, if one fails, none
//     TAKEOVER                         makes a standby writable, once `receive` has ended
#include <phalloc.hpp>

#include <iostream>
#include <optional>
#include <sstream>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <system_error>
#include <thread>
#include <unistd.h>

namespace {

using Table = phalloc::map<phalloc::string, phalloc::string>;

long to_number(std::string_view text) {
    std::istringstream stream{std::string(text)};
    long number = 0;
    if (!(stream >> number) || !stream.eof())
        throw std::invalid_argument("not a number: " + std::string(text));
    return number;
}

class Store {
  public:
    Store(std::string file, bool is_standby) : path(std::move(file)) {
        open(is_standby);
    }

    std::string answer(const std::string &line) {
        std::istringstream request(line);
        std::string verb, key, value;
        request >> verb;
        if (verb == "TAKEOVER")
            return take_over();
        if (!(request >> key))
            throw std::invalid_argument("expected a verb and a key");

        const std::shared_lock lock(role);
        if (!heap)
            throw std::runtime_error("the heap is closed");
        if (verb == "GET")
            return get(key);
        // An exception anywhere below rolls the heap back.
        phalloc::transaction transaction(*heap);
        Table &table = heap->root<Table>("table");
        if (verb == "SET" && std::getline(request >> std::ws, value))
            table[phalloc::string(key)] = value;
        else if (verb == "DELETE")
            table.erase(phalloc::string(key));
        else if (verb == "ADD")
            add_all(table, key, request);
        else
            throw std::invalid_argument("expected GET, SET, DELETE, ADD or TAKEOVER");
        transaction.commit();
        return "OK";
    }

  private:
    void open(bool is_standby) {
        follows = is_standby;
        heap.emplace(path, is_standby ? PHALLOC_OPEN_READ_ONLY : 0);
        heap->root<Table>("table"); // makes it, or refuses a file of some other program's
    }

    std::string take_over() {
        const std::unique_lock lock(role);
        try {
            if (follows)
                open(false);
        } catch (const phalloc::error &) {
            open(true);
            throw;
        }
        return "OK";
    }

    std::string get(const std::string &key) {
        if (follows && heap->await_commit(0))
            heap->refresh();
        const phalloc::reading reading(*heap);
        const Table &table = heap->root<Table>("table");
        const auto found = table.find(key);
        return found == table.end() ? "NONE" : std::string("OK ").append(found->second);
    }

    static void add_all(Table &table, std::string key, std::istream &request) {
        do {
            std::string number;
            request >> number;
            phalloc::string &value = table.try_emplace(phalloc::string(key), "0").first->second;
            long sum = 0;
            if (__builtin_add_overflow(to_number(value), to_number(number), &sum))
                throw std::overflow_error("the sum is too large");
            value = std::to_string(sum);
        } while (request >> key);
    }

    const std::string path;
    std::shared_mutex role; // keeps the heap open
    std::optional<phalloc::heap> heap;
    bool follows = false;
};

// A line that is too long, or that the client did not finish, ends the connection.
void serve(Store &store, int client) {
    std::FILE *requests = fdopen(client, "r");
    for (char line[65536]; requests && std::fgets(line, sizeof line, requests);) {
        const std::string_view request = line;
        if (request.empty() || request.back() != '\n')
            break;
        std::string answer;
        try {
            answer = store.answer(std::string(request.substr(0, request.size() - 1))) + '\n';
        } catch (const std::exception &error) {
            answer = std::string("ERROR ") + error.what() + '\n';
        }
        if (send(client, answer.data(), answer.size(), MSG_NOSIGNAL) != ssize_t(answer.size()))
            break;
    }
    (void)(requests ? std::fclose(requests) : close(client));
}

int listen_at(const std::string &path) {
    sockaddr_un address{AF_UNIX, {}};
    auto *const generic = reinterpret_cast<sockaddr *>(&address);
    if (path.copy(address.sun_path, sizeof address.sun_path - 1) < path.size())
        throw std::length_error(path + ": the path is too long for a socket");
    // A server that was killed leaves a socket that refuses connections.
    const int probe = socket(AF_UNIX, SOCK_STREAM, 0);
    struct stat status {};
    if (connect(probe, generic, sizeof address) != 0 && errno == ECONNREFUSED &&
        lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode))
        unlink(path.c_str());
    close(probe);

    umask(S_IRWXG | S_IRWXO);
    const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (bind(listener, generic, sizeof address) != 0 || listen(listener, SOMAXCONN) != 0)
        throw std::system_error(errno, std::generic_category(), path);
    return listener;
}

// It never returns, since its threads use the store. Running out of descriptors or threads passes.
[[noreturn]] void accept_clients(Store &store, int listener) {
    for (;;) {
        const int client = accept(listener, nullptr, nullptr);
        try {
            if (client < 0)
                throw std::system_error(errno, std::generic_category(), "accept");
            std::thread(serve, std::ref(store), client).detach();
        } catch (const std::exception &error) {
            std::cerr << "server: " << error.what() << '\n';
            close(client);
            sleep(1);
        }
    }
}

} // namespace

int main(int count, char **arguments) {
    try {
        if (count != 3 && (count != 4 || std::string_view(arguments[3]) != "--standby"))
            throw std::invalid_argument("usage: server FILE SOCKET [--standby]");
        Store store(arguments[1], count == 4);
        accept_clients(store, listen_at(arguments[2]));
    } catch (const std::exception &error) {
        std::cerr << "server: " << error.what() << '\n';
        return 1;
    }
}
