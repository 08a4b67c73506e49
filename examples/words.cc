// A std::map that outlives its program: it counts the words of every run.
//
//     c++ words.cc $(pkg-config --cflags --libs phalloc) -o words
//     ./words words.heap <chapter.txt
#include <cerrno>
#include <iostream>
#include <map>
#include <phalloc.h>
#include <stdexcept>
#include <string>

namespace {

using Counts = std::map<std::string, long>;

void check(bool succeeded) {
    if (!succeeded)
        throw std::runtime_error(phalloc_last_error());
}

// While one lives, this thread's `new` allocates in the heap. Keep its scope to the structure's own
// calls: a buffer that a stream made meanwhile would vanish when the heap is closed.
class Route {
  public:
    explicit Route(phalloc_heap *heap) {
        check(phalloc_route(heap, &previous) == 0);
    }
    ~Route() {
        phalloc_route(previous, nullptr);
    }
    Route(const Route &) = delete;
    Route &operator=(const Route &) = delete;

  private:
    phalloc_heap *previous = nullptr;
};

void count_words(const char *path) {
    phalloc_heap *heap = phalloc_open(path, nullptr);
    check(heap != nullptr);

    auto *counts = static_cast<Counts *>(phalloc_root_get(heap, "counts"));
    if (counts == nullptr) {
        check(errno == ENOENT); // Otherwise the root could not be read, and must not be replaced.
        const Route route(heap);
        counts = new Counts;
    }
    check(phalloc_root_set(heap, "counts", counts) == 0);

    for (std::string word; std::cin >> word;) {
        const Route route(heap);
        // The key is copied into the heap. Moving it would not take its text along.
        ++(*counts)[word];
    }
    for (const auto &[word, count] : *counts)
        std::cout << count << ' ' << word << '\n';
    check(phalloc_close(heap) == 0);
}

} // namespace

int main(int count, char **arguments) {
    try {
        if (count != 2)
            throw std::runtime_error("usage: words FILE <TEXT");
        count_words(arguments[1]);
    } catch (const std::exception &error) {
        std::cerr << "words: " << error.what() << '\n';
        return 1;
    }
}
