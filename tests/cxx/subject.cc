// Cases for tests/cxx/header_test.sh, which builds this with each compiler and standard library.
// The argument names a case. All use the file "heap".
#include <phalloc.hpp>

#include <array>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <thread>

#define REQUIRE(...) \
    ((__VA_ARGS__) ? void() : (std::printf("line %d: %s\n", __LINE__, #__VA_ARGS__), std::exit(2)))

namespace {

// Returns the message of the error that a function throws, which must have this code.
template <class Function> std::string refusal(int code, Function function) {
    try {
        function();
    } catch (const phalloc::error &error) {
        REQUIRE(error.code() == code || (std::puts(error.what()), false));
        return error.what();
    }
    return "";
}

// Too long to lie within a string's object.
std::string text(int number) {
    return std::string(40, 'x') + std::to_string(number);
}

struct Record { // NOLINT(bugprone-exception-escape): a move between places copies
    phalloc::string name;
    phalloc::vector<int> scores;
};

struct alignas(128) Aligned {
    int value;
};

struct Store {
    int rounds;
    phalloc::string title;
    phalloc::vector<Record> records;
    phalloc::deque<phalloc::string> queue;
    phalloc::list<Aligned> aligned;
    phalloc::map<phalloc::string, Record> by_name;
    phalloc::unordered_map<phalloc::string, phalloc::set<int>> sets;
    phalloc::unique_ptr<Record> last;
};

static_assert(std::is_nothrow_move_constructible_v<phalloc::list<Record>>);

constexpr int per_round = 200;

// Checks what earlier runs left, and adds to it in every way that could leave a part outside.
void grow() {
    phalloc::heap heap("heap");
    Store &store = heap.root<Store>("store");
    const int count = store.rounds * per_round;
    REQUIRE(store.records.size() == std::size_t(count) && store.sets.size() == std::size_t(count));
    auto aligned = store.aligned.begin();
    for (int number = 0; number < count; number++, ++aligned) {
        const std::string name = text(number);
        const auto index = std::size_t(number);
        REQUIRE(store.records[index].name == name.c_str() && store.queue[index] == name.c_str());
        REQUIRE(store.by_name.find(name)->second.scores.at(1) == number);
        REQUIRE(store.sets.at(name.c_str()).count(number) == 1);
        REQUIRE(aligned->value == number && std::uintptr_t(&*aligned) % alignof(Aligned) == 0);
    }
    REQUIRE(count == 0 || (store.last->name == store.title && store.title == text(count).c_str()));

    heap.transact([&] {
        for (int number = count; number < count + per_round; number++) {
            phalloc::string name(text(number));
            store.records.push_back({name, {}});
            store.by_name.emplace(name, Record{name, {0, number}});
            store.sets[name].insert(number);
            store.queue.push_back(std::move(name));
            store.aligned.push_back({number});
        }
        store.title = phalloc::string(text(count + per_round));
        store.last = phalloc::make_unique<Record>(heap, Record{store.title, {}});
        store.rounds++;
    });
    std::printf("%d\n", store.rounds);
}

void rollback() {
    phalloc::heap heap("heap");
    { const phalloc::transaction first_of_all(heap); }
    auto &record = heap.root<Record>("record");
    const auto copy = heap.transact([&] { return record.name = text(1); });
    REQUIRE(phalloc_heap_of(copy.data()) == nullptr);
    try {
        heap.transact([&] {
            record.name = text(2) + text(2);
            record.scores.resize(1000000);
            record.scores.at(1000000)++;
        });
    } catch (const std::out_of_range &) {
        REQUIRE(record.name == copy && record.scores.empty());
    }
    {
        const phalloc::transaction never_committed(heap);
        record.name.clear();
        REQUIRE(!refusal(EDEADLK, [&] { const phalloc::transaction nested(heap); }).empty());
    }
    REQUIRE(record.name == copy);

    phalloc::transaction swapping(heap);
    phalloc::vector<int>().swap(record.scores);
    REQUIRE(refusal(EFAULT, [&] { swapping.commit(); }).find("points out") != std::string::npos);
}

template <class Leaf> struct Tree {
    phalloc::vector<Tree> children;
    std::optional<std::array<Leaf, 2>> leaves;
};

struct Counted {
    int count;
    float share;
};
struct Renamed {
    int number;
    float part;
};
struct Swapped {
    float share;
    int count;
};

// These have members that no structured binding shows.
struct Derived : Counted {
    int more;
};
struct Tagged {
    int tag;
    union {
        int whole;
        float fraction;
    };
};
template <class T> class Private {
    T value{};

  public:
    using phalloc_fields = phalloc::fields<decltype(value)>;
};

void layouts() {
    phalloc::heap heap("heap");
    REQUIRE(heap.find<Tree<Counted>>("other") == nullptr);
    void *tree = &heap.root<Tree<Counted>>("tree");
    REQUIRE(heap.find<Tree<Renamed>>("tree") == tree);
    REQUIRE(!refusal(EPROTO, [&] { heap.find<Tree<Swapped>>("tree"); }).empty());
    REQUIRE(!refusal(EPROTO, [&] { heap.find<Tree<Counted>>("tree", 1); }).empty());
    heap.root<Derived>("derived");
    heap.root<Tagged>("tagged");
    heap.root<Private<int>>("private");
    REQUIRE(!refusal(EPROTO, [&] { heap.find<Private<float>>("private"); }).empty());
    phalloc_root_set(heap.get(), "plain", phalloc_heap_calloc(heap.get(), 1, 64));
    REQUIRE(!refusal(EPROTO, [&] { heap.find<Counted>("plain"); }).empty());
}

struct Plain {
    Counted counted[2];
    const Plain *next;
    std::array<bool, 3> flags;
};

// The root's fingerprint lies just before it.
void fingerprint() {
    phalloc::heap heap("heap");
    const auto *words = reinterpret_cast<unsigned long *>(&heap.root<Plain>("plain", 7));
    std::printf("%016lx\n", words[-1]);
}

struct Pointers {
    long *target;
    phalloc::vector<long> numbers;
};
struct Padded {
    char tag;
    long *target;
};

// An address that is a multiple of 256 never reads as text.
alignas(256) long global;

void pointers() {
    phalloc::heap("heap").root<Pointers>("pointers"); // so that its block has yet to be restored
    phalloc::heap heap("heap"), other("other");
    auto &root = heap.root<Pointers>("pointers");
    alignas(256) long local = 0;
    const auto ordinary = std::make_unique<long>();
    for (long *target : {&global, &local, ordinary.get()}) {
        const std::string cause =
            refusal(EFAULT, [&] { heap.transact([&] { root.target = target; }); });
        void *block = nullptr;
        std::size_t offset = 0;
        const char *words = std::strstr(cause.c_str(), "the block at");
        // NOLINTNEXTLINE(cert-err34-c)
        REQUIRE(words &&
                std::sscanf(words,
                            "the block at %p, of %*u bytes, points out of the heap: at offset %zu",
                            &block, &offset) == 2);
        REQUIRE(static_cast<char *>(block) + offset == static_cast<void *>(&root.target));
        REQUIRE(root.target == nullptr);
    }
    heap.transact([&] { root.target = &other.root<long>("long"); });

    // Neither a free block nor the unwritten part of its next user counts.
    heap.transact([&] {
        phalloc::vector<long *> temporary(100, &global, heap);
        const void *first = temporary.data();
        temporary = phalloc::vector<long *>(heap);
        root.numbers.reserve(100);
        REQUIRE(root.numbers.data() == first);
    });

    // Padding could hold an old pointer, so only a search that is asked for goes on.
    auto &padded = heap.root<Padded>("padded");
    heap.transact([&] { padded.target = &global; });
    const auto store = [&] { padded.target = &local; };
    REQUIRE(
        !refusal(EFAULT, [&] { heap.transact(store, phalloc::pointer_check::always); }).empty());
}

struct Throws {
    Throws() {
        throw std::logic_error(text(0));
    }
};

void routes() {
    phalloc::heap heap("heap");
    auto &counts = heap.root<std::map<std::string, long>>("counts");
    const auto add = [&](const char *to) {
        const phalloc::route route(heap);
        counts[text(0)]++;
        counts.at(to)++;
    };
    try {
        heap.transact([&] { add("missing"); });
    } catch (const std::out_of_range &error) {
        REQUIRE(!phalloc_heap_of(&error) && !phalloc_heap_of(error.what()) && counts.empty());
    }

    // A route is back after every way of making an exception.
    phalloc::region region;
    for (const phalloc::place place : {phalloc::place(heap), phalloc::place(region)}) {
        const phalloc::route route(place);
        try {
            throw Throws();
        } catch (const std::logic_error &error) {
            REQUIRE(!phalloc_heap_of(&error) && !phalloc_heap_of(error.what()));
        }
        try {
            std::rethrow_exception(std::make_exception_ptr(1));
        } catch (const int &thrown) {
            REQUIRE(!phalloc_heap_of(&thrown));
        }
        REQUIRE(phalloc_heap_of(text(0).data()) == place.get());
    }

    std::string outside = text(1);
    phalloc::transaction moving(heap, phalloc::detail::strings_copy_spare_room
                                          ? phalloc::pointer_check::always
                                          : phalloc::pointer_check::where_exact);
    const phalloc::route route(heap);
    counts[std::move(outside)]++;
    const bool is_refused = !refusal(EFAULT, [&] { moving.commit(); }).empty();
    REQUIRE(is_refused);
}

void regions() {
    const void *address;
    {
        phalloc::region first;
        const phalloc::region region = std::move(first);
        phalloc::vector<Record> records(region);
        records.push_back({text(0).c_str(), {}});
        address = records[0].name.data();
        REQUIRE(phalloc_heap_of(address) == region.get());
    }
    REQUIRE(phalloc_heap_of(address) == nullptr);
}

// Readers never see a transaction's half, whether it commits or not.
void threads() {
    phalloc::heap heap("heap");
    auto &record = heap.root<Record>("pair");
    std::atomic<bool> is_done{false};
    std::thread reader([&] {
        while (!is_done) {
            const phalloc::reading reading(heap);
            REQUIRE(record.name.size() == record.scores.size());
        }
    });
    for (int round = 0; round < 40; round++) {
        phalloc::transaction transaction(heap);
        record.name.append(100, 'x');
        if (round % 2 == 0)
            continue;
        record.scores.resize(record.name.size());
        transaction.commit();
    }
    is_done = true;
    reader.join();
    REQUIRE(record.scores.size() == 2000);
}

} // namespace

int main(int count, char **arguments) {
    const std::pair<std::string_view, void (*)()> cases[] = {
        {"grow", grow},         {"rollback", rollback},      {"layouts", layouts},
        {"pointers", pointers}, {"routes", routes},          {"regions", regions},
        {"threads", threads},   {"fingerprint", fingerprint}};
    try {
        for (const auto &[name, run] : cases)
            if (count == 2 && name == arguments[1])
                return run(), 0;
    } catch (const std::exception &error) {
        std::puts(error.what());
    }
    return 1;
}
