// An unmodified std::map that outlives its program: it counts the words of every run.
//
//     c++ words.cc $(pkg-config --cflags --libs phalloc) -o words
//     ./words words.heap <chapter.txt
#include <phalloc.hpp>

#include <iostream>

namespace {

void count_words(const char *path) {
    phalloc::heap heap(path);
    auto &counts = heap.root<std::map<std::string, long>>("counts");
    heap.transact([&] {
        for (std::string word; std::cin >> word;) {
            // This thread's `new` now allocates in the heap. Keep a route to the structure's own
            // calls: a buffer that a stream made meanwhile would vanish when the heap is closed.
            const phalloc::route route(heap);
            // The key is copied into the heap. Moving it would not take its text along.
            ++counts[word];
        }
    });
    for (const auto &[word, count] : counts)
        std::cout << count << ' ' << word << '\n';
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
