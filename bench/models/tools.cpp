// Models of tools: an indexer, an editor's history, a batch job, a file copier and numeric code.

#include "model.hpp"

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>

namespace {

// Indexes 100 to 10,000 documents in standard containers, deletes a third, and drops the index.
void containers(size_t scale) {
    Random random;
    for (size_t round = 0; round < 100 / scale; round++) {
        std::unordered_map<std::string, std::vector<size_t>> postings;
        std::map<size_t, std::set<std::string>> documents;
        for (size_t document = 0; document < 100 * scale; document++) {
            std::deque<std::string> words;
            for (size_t count = heavy_tailed(random, 8, 1000); count > 0; count--) {
                size_t word = random.skewed(16, size_t{1} << 18);
                words.push_back(std::to_string(word) + std::string(word % 29, 'w'));
            }
            for (const std::string &word : documents[document] = {words.begin(), words.end()})
                postings[word].push_back(document);
            if (document % 3 == 0)
                documents.erase(random.below(document + 1));
        }
    }
}

// An immutable tree, in which a change copies the path to a leaf.
struct Version {
    using Link = std::shared_ptr<const Version>;
    Link children[4];
    std::string text;

    static Link changed(const Link &old, size_t key, size_t depth) {
        auto copy = old ? std::make_shared<Version>(*old) : std::make_shared<Version>();
        if (depth == 0)
            copy->text.assign(20 + key % 100, 't');
        else
            copy->children[key % 4] = changed(copy->children[key % 4], key / 4, depth - 1);
        return copy;
    }
};

// Edits among 1,000 to 100,000 lines, of which the last 100 to 10,000 can be undone.
void history(size_t scale) {
    constexpr size_t depth = 9;
    std::deque<Version::Link> versions(100 * scale);
    Random random;
    for (size_t edit = 0; edit < 200'000; edit++) {
        versions.push_back(Version::changed(versions.back(), random.below(1000 * scale), depth));
        versions.pop_front();
    }
}

// A batch job whose stages each turn 1 to 100 MiB of records into records of another size, freeing
// the input as they go. One record in 200 stays to the end of the job.
void phases(size_t scale) {
    constexpr size_t stages[] = {90, 700, 48, 12'000, 260, 150'000, 2500};
    Random random;
    for (size_t job = 0; job < 100 / scale; job++) {
        std::deque<std::vector<char>> records, kept;
        for (size_t mean : stages) {
            const size_t inputs = records.size(), outputs = scale * MiB / (mean + 32);
            for (size_t made = 0, used = 0; made < outputs; made++) {
                records.emplace_back(random.between(mean / 2, mean * 3 / 2));
                for (; used * outputs < (made + 1) * inputs; used++) {
                    if (random.below(200) == 0)
                        kept.push_back(std::move(records.front()));
                    records.pop_front();
                }
            }
        }
    }
}

// Two threads each have 1 to 100 transfers under way, in buffers of 32 KiB to 4 MiB. A quarter are
// aligned for direct I/O, and half of the reads are short.
void io_buffers(size_t scale) {
    on_threads(2, [=](size_t thread) {
        Pool(scale).churn(thread, 3000, [](Random &random) {
            size_t size = 32 * KiB << random.below(8);
            char *buffer =
                random.below(4) == 0 ? new_aligned_block(page_size, size) : checked(malloc(size));
            size_t length = random.below(2) == 0 ? size : heavy_tailed(random, 2 * KiB, size);
            return static_cast<char *>(memset(buffer, 1, length));
        });
    });
}

// Arrays aligned for vectors, the largest of 30 KiB to 3 MiB, with descriptors. A forward pass
// keeps every layer's output; a backward pass makes gradients and frees the outputs, newest first.
void tensors(size_t scale) {
    struct alignas(64) Tensor {
        size_t bytes;
        char *data;

        explicit Tensor(size_t size) : bytes(size), data(new_aligned_block(64, size)) {
            memset(data, 1, size);
        }
        Tensor(const Tensor &) = delete;
        ~Tensor() {
            free(data);
        }
    };
    constexpr size_t widths[] = {768, 2304, 768, 3072, 768, 128};
    Random random;
    for (size_t batch = 0; batch < 4000 / scale; batch++) {
        const size_t rows = random.between(2 * scale, 10 * scale);
        std::vector<std::unique_ptr<Tensor>> outputs;
        for (size_t layer = 0; layer < 36; layer++) {
            Tensor scratch(rows * 512);
            outputs.push_back(std::make_unique<Tensor>(rows * widths[layer % std::size(widths)]));
        }
        for (std::unique_ptr<Tensor> gradient; !outputs.empty(); outputs.pop_back())
            gradient = std::make_unique<Tensor>(outputs.back()->bytes);
    }
}

const Model models[] = {
    {"containers", containers}, {"history", history}, {"phases", phases},
    {"io-buffers", io_buffers}, {"tensors", tensors},
};

} // namespace
