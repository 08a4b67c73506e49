// Models of servers: requests, a cache, connections, messages and a thread for each task.

#include "model.hpp"

#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>

namespace {

// A parsed document, as a C library builds it.
struct Element {
    char *name;
    size_t name_length;
    Element **children;
    size_t count;
};

Element *parse(Random &random, size_t elements) {
    auto *element = reinterpret_cast<Element *>(checked(calloc(1, sizeof(Element))));
    element->name_length = heavy_tailed(random, 6, 2000);
    element->name = new_filled_block(element->name_length);
    for (size_t left = elements - 1; left > 0;) {
        if (element->count % 4 == 0) {
            element->children = reinterpret_cast<Element **>(
                checked(realloc(element->children, (element->count + 4) * sizeof(void *))));
        }
        size_t share = random.between(1, left / 3 + 1);
        element->children[element->count++] = parse(random, share);
        left -= share;
    }
    return element;
}

void render(const Element *element, Text &output) {
    output.append(element->name_length + 4);
    for (const Element *child : std::span(element->children, element->count))
        render(child, output);
}

void discard(Element *element) {
    for (Element *child : std::span(element->children, element->count))
        discard(child);
    free(element->children);
    free(element->name);
    free(element);
}

// Two workers parse requests of about 50 to 5,000 elements, and answer them. Each request leaves a
// record that outlives it.
void request_trees(size_t scale) {
    on_threads(2, [=](size_t thread) {
        Random random(thread);
        Pool sessions(2000);
        for (size_t request = 0; request < 24'000 / scale; request++) {
            Element *document = parse(random, random.between(10 * scale, 90 * scale));
            sessions.churn(request, 1,
                           [](Random &draw) { return new_filled_block(draw.between(40, 400)); });
            Text response;
            render(document, response);
            discard(document);
        }
    });
}

// A cache of 1.5 to 150 MiB, with a few popular keys and a few very large values.
void lru_cache(size_t scale) {
    struct Entry {
        size_t key;
        std::string value;
    };
    std::list<Entry> by_age;
    std::unordered_map<size_t, std::list<Entry>::iterator> by_key;
    size_t bytes = 0;
    auto evict = [&](std::list<Entry>::iterator entry) {
        bytes -= entry->value.size();
        by_key.erase(entry->key);
        by_age.erase(entry);
    };
    Random random;
    for (size_t step = 0; step < 600'000; step++) {
        size_t key = random.skewed(1024, size_t{1} << 26) * scale / 100;
        if (auto found = by_key.find(key); found != by_key.end()) {
            by_age.splice(by_age.begin(), by_age, found->second);
            if (random.below(10) != 0)
                continue;
            evict(by_age.begin());
        }
        by_age.push_front({key, std::string(heavy_tailed(random, 60, 1 * MiB), 'v')});
        by_key[key] = by_age.begin();
        for (bytes += by_age.front().value.size(); bytes > scale * 1536 * KiB;)
            evict(std::prev(by_age.end()));
    }
}

// An event loop with 100 to 10,000 connections, each with a state, a timer and, unless it is idle,
// a buffer for one TLS record.
void connections(size_t scale) {
    constexpr size_t record_size = 16 * KiB + 325;
    using Timers = std::multimap<size_t, size_t>;
    struct Connection {
        char state[1400];
        std::unique_ptr<char[]> buffer;
        std::vector<std::string> headers;
        Timers::iterator timer;
    };
    Timers timers;
    std::vector<std::unique_ptr<Connection>> table(100 * scale);
    Random random;
    for (size_t event = 0; event < 400'000; event++) {
        size_t number = random.below(table.size());
        std::unique_ptr<Connection> &connection = table[number];
        if (connection)
            timers.erase(connection->timer);
        if (!connection || random.below(20) == 0)
            connection = std::make_unique<Connection>();
        connection->timer = timers.emplace_hint(timers.end(), event, number);
        if (!connection->buffer)
            connection->buffer = std::make_unique_for_overwrite<char[]>(record_size);
        memset(connection->buffer.get(), 'r', heavy_tailed(random, 200, record_size));
        for (size_t count = random.between(1, 5); count > 0; count--)
            connection->headers.emplace_back(heavy_tailed(random, 16, 4000), 'h');
        if (random.below(3) == 0) {
            connection->buffer.reset();
            connection->headers = std::vector<std::string>();
        }
    }
}

// A bounded queue that carries several messages at a time, as a busy server's does.
class Mailbox {
  public:
    void put(std::vector<Text> messages) {
        std::unique_lock lock(mutex);
        changed.wait(lock, [&] { return queue.size() < 16; });
        queue.push_back(std::move(messages));
        changed.notify_all();
    }

    std::vector<Text> take() {
        std::unique_lock lock(mutex);
        changed.wait(lock, [&] { return !queue.empty(); });
        std::vector<Text> messages = std::move(queue.front());
        queue.pop_front();
        changed.notify_all();
        return messages;
    }

  private:
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<std::vector<Text>> queue;
};

std::vector<Text> receive(Random &random, size_t scale) {
    constexpr size_t packet = 1448;
    std::vector<Text> messages(64);
    for (Text &message : messages) {
        size_t size = heavy_tailed(random, 60 * scale, 20'000 * scale);
        message.append(16);
        while (message.size() < size)
            message.append(std::min(packet, size - message.size()));
    }
    return messages;
}

// A reader assembles messages of 400 bytes to 40 KB on average from packets. Two workers add to
// them, and a writer frees them.
void messages(size_t scale) {
    const size_t deliveries = 40'000 / (scale + 4) / 2 * 2;
    Mailbox received, answered;
    std::jthread reader([&] {
        Random random;
        for (size_t count = 0; count < deliveries; count++)
            received.put(receive(random, scale));
    });
    std::jthread writer([&] {
        for (size_t count = 0; count < deliveries; count++)
            answered.take();
    });
    on_threads(2, [&](size_t) {
        for (size_t count = 0; count < deliveries / 2; count++) {
            std::vector<Text> batch = received.take();
            for (Text &message : batch)
                message.append(message.size() / 8);
            answered.put(std::move(batch));
        }
    });
}

// Four tasks at a time, each on a new thread, allocate 100 to 10,000 blocks. Each leaves a result,
// which its parent keeps for a while.
void short_threads(size_t scale) {
    std::vector<std::vector<std::string>> results(64);
    for (size_t wave = 0; wave < 16'000 / (scale + 15); wave++) {
        std::vector<std::jthread> tasks;
        for (size_t task = 4 * wave; task < 4 * wave + 4; task++) {
            std::vector<std::string> &result = results[task % results.size()];
            result.clear();
            tasks.emplace_back([&result, task, scale] {
                Pool(25 * scale).churn(task, 95 * scale, [](Random &random) {
                    return new_filled_block(heavy_tailed(random, 24, 32 * KiB));
                });
                result.assign(5 * scale, std::string(40 + task % 100, 'r'));
            });
        }
    }
}

const Model models[] = {
    {"request-trees", request_trees}, {"lru-cache", lru_cache},
    {"connections", connections},     {"messages", messages},
    {"short-threads", short_threads},
};

} // namespace
