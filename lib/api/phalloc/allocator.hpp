// The allocator, and the standard containers with it. Include <phalloc.hpp> instead.
#ifndef PHALLOC_ALLOCATOR_HPP
#define PHALLOC_ALLOCATOR_HPP

#include <phalloc.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <new>
#include <scoped_allocator>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

// A program and its libraries must share the thread-local variables.
#pragma GCC visibility push(default)

namespace phalloc {

// Every failure but a lack of memory, which is std::bad_alloc. The code is an errno value.
class error : public std::runtime_error {
  public:
    error(int code, const char *cause) : std::runtime_error(cause), code_(code) {}
    int code() const noexcept {
        return code_;
    }

  private:
    int code_;
};

namespace detail {

template <class Result> Result check(Result result, bool succeeded) {
    if (const int code = errno; !succeeded)
        throw error(code, phalloc_last_error());
    return result;
}

inline int check(int status) {
    return check(status, status >= 0);
}

template <class T> T *check(T *result) {
    return check(result, result != nullptr);
}

// The message is put together on the stack, since `new` may be routed.
template <class Value> [[noreturn]] void fail(int code, const char *format, Value value) {
    char cause[256];
    (void)std::snprintf(cause, sizeof cause, format, value);
    throw error(code, cause);
}

// FNV-1a. Unlike std::hash it is the same in every build.
inline constexpr std::uint64_t empty_hash = 0xcbf29ce484222325;
constexpr std::uint64_t add_to_hash(std::uint64_t hash, std::string_view bytes) noexcept {
    for (const char byte : bytes)
        hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
    return hash;
}

} // namespace detail

// Names a heap file, a region, or by default ordinary memory. A heap file's is its address, which
// is the same in every run, so it can be stored in the file.
class place {
  public:
    constexpr place() noexcept = default;

    // Takes a handle of the C interface.
    explicit place(phalloc_heap *handle) {
        phalloc_heap_statistics statistics{};
        if (handle != nullptr)
            detail::check(phalloc_heap_get_statistics(handle, &statistics));
        word_ = statistics.address ? reinterpret_cast<std::uintptr_t>(statistics.address) | file_bit
                                   : reinterpret_cast<std::uintptr_t>(handle);
        // An empty heap cannot be found by its address.
        if (is_file() && get() == nullptr)
            phalloc_heap_free(phalloc_heap_malloc(handle, 1));
    }

    bool is_file() const noexcept {
        return word_ & file_bit;
    }

    // NULL for ordinary memory, and for a heap file that is not open.
    phalloc_heap *get() const noexcept {
        return is_file() ? phalloc_heap_of(reinterpret_cast<void *>(word_ & ~file_bit))
                         : reinterpret_cast<phalloc_heap *>(word_);
    }

    friend bool operator==(place one, place other) noexcept {
        return one.word_ == other.word_;
    }
    friend bool operator!=(place one, place other) noexcept {
        return one.word_ != other.word_;
    }

  private:
    friend class region;
    static constexpr std::uintptr_t file_bit = ~(UINTPTR_MAX >> 1);
    std::uintptr_t word_ = 0;
};

namespace detail {

// One for each transaction or reading that a thread has begun, the innermost first.
struct access {
    phalloc_heap *heap;
    bool writes;
    access *outer;
    const void *misplaced; // an allocator in that heap that allocates in no file
};

inline thread_local access *innermost_access;
inline thread_local place default_place;

inline access *find_access(const phalloc_heap *heap) noexcept {
    access *found = innermost_access;
    while (found != nullptr && found->heap != heap)
        found = found->outer;
    return found;
}

} // namespace detail

// While one lives, this thread's new containers allocate in that place, unless they are told where.
class allocate_in {
  public:
    explicit allocate_in(place where) noexcept : previous_(detail::default_place) {
        detail::default_place = where;
    }
    ~allocate_in() {
        detail::default_place = previous_;
    }
    allocate_in(const allocate_in &) = delete;
    allocate_in &operator=(const allocate_in &) = delete;

  private:
    place previous_;
};

namespace detail {

// A container keeps its place for life. Assignment copies between places, but a move constructor
// or a swap cannot: if one takes the allocator into a heap file, the transaction is told.
class bound_place {
  public:
    bound_place(place where = default_place) noexcept : where_(where) {
        note_if_misplaced();
    }
    bound_place(const bound_place &other) noexcept : bound_place(other.where_) {}
    // NOLINTNEXTLINE(cert-oop54-cpp): it copies one word
    bound_place &operator=(const bound_place &other) noexcept {
        where_ = other.where_;
        note_if_misplaced();
        return *this;
    }

    place where() const noexcept {
        return where_;
    }

    void *take(std::size_t size, std::size_t alignment) const {
        if (where_ == place())
            return alignment <= alignof(std::max_align_t)
                       ? ::operator new(size)
                       : ::operator new(size, std::align_val_t(alignment));
        void *block = alignment <= alignof(std::max_align_t)
                          ? phalloc_heap_malloc(where_.get(), size)
                          : phalloc_heap_aligned_alloc(where_.get(), alignment, size);
        if (block == nullptr && errno == ENOMEM)
            throw std::bad_alloc();
        return check(block);
    }

    void give_back(void *block, std::size_t alignment) const noexcept {
        if (where_ != place())
            phalloc_heap_free(block);
        else if (alignment <= alignof(std::max_align_t))
            ::operator delete(block);
        else
            ::operator delete(block, std::align_val_t(alignment));
    }

  private:
    void note_if_misplaced() const noexcept {
        if (where_.is_file() || innermost_access == nullptr)
            return;
        if (access *found = find_access(phalloc_heap_of(this)))
            found->misplaced = this;
    }

    place where_;
};

// Moving a struct would leave its containers in the place that they came from, but assigning to a
// new one copies them. Containers need no such help, since they take an allocator.
template <class T, class Argument>
inline constexpr bool is_moved_struct =
    std::conjunction_v<std::is_same<T &&, Argument &&>, std::is_aggregate<T>,
                       std::negation<std::is_trivially_destructible<T>>,
                       std::is_default_constructible<T>, std::is_move_assignable<T>>;

template <class T, class... Arguments> T *create(T *where, Arguments &&...arguments) {
    return ::new (const_cast<std::remove_const_t<T> *>(where))
        T(std::forward<Arguments>(arguments)...);
}

// Assigns to a part of an object that has just been created, and destroys that on failure.
template <class Whole, class Part> void assign_after(Whole &whole, Part &part, Part &&value) {
    try {
        part = std::forward<Part>(value);
    } catch (...) {
        whole.~Whole();
        throw;
    }
}

template <class T> class flat_allocator : public bound_place {
  public:
    using value_type = T;
    using propagate_on_container_swap = std::true_type;

    flat_allocator() noexcept = default;
    flat_allocator(place where) noexcept : bound_place(where) {}
    template <class Other>
    flat_allocator(const flat_allocator<Other> &other) noexcept : bound_place(other) {}

    T *allocate(std::size_t count) const {
        constexpr std::size_t size = sizeof(T); // NOLINT(bugprone-sizeof-expression)
        if (std::is_polymorphic_v<T> && where().is_file())
            throw error(EINVAL, "an object with a vtable cannot live in a heap file");
        if (count > SIZE_MAX / size)
            throw std::bad_array_new_length();
        return static_cast<T *>(take(count * size, alignof(T)));
    }

    void deallocate(T *block, std::size_t) const noexcept {
        give_back(block, alignof(T));
    }

    // The containers among a struct's members get the place of the container that holds it.
    template <class Object, class... Arguments>
    void construct(Object *object, Arguments &&...arguments) const {
        const allocate_in guard(where());
        if constexpr (sizeof...(Arguments) == 1 && (is_moved_struct<Object, Arguments> && ...)) {
            if ((is_foreign(arguments) && ...))
                return assign_after(*create(object), *object,
                                    std::forward<Arguments>(arguments)...);
        }
        create(object, std::forward<Arguments>(arguments)...);
    }

    // The same for a map's value, as the scoped allocator passes it on.
    template <class Key, class Value, class KeyArguments, class Argument,
              class = std::enable_if_t<is_moved_struct<Value, Argument>>>
    void construct(std::pair<Key, Value> *pair, std::piecewise_construct_t piecewise,
                   KeyArguments key, std::tuple<Argument> value) const {
        const allocate_in guard(where());
        create(pair, piecewise, std::move(key), std::tuple<>());
        assign_after(*pair, pair->second, std::get<0>(std::move(value)));
    }

  private:
    template <class Object> bool is_foreign(const Object &object) const noexcept {
        return phalloc_heap_of(std::addressof(object)) != where().get();
    }
};

template <class One, class Other>
bool operator==(const flat_allocator<One> &one, const flat_allocator<Other> &other) noexcept {
    return one.where() == other.where();
}

template <class One, class Other>
bool operator!=(const flat_allocator<One> &one, const flat_allocator<Other> &other) noexcept {
    return one.where() != other.where();
}

template <class T> using scoped = std::scoped_allocator_adaptor<flat_allocator<T>>;

template <class T> struct deleter : bound_place {
    using bound_place::bound_place;
    void operator()(T *object) const noexcept {
        object->~T();
        give_back(const_cast<std::remove_const_t<T> *>(object), alignof(T));
    }
};

} // namespace detail

// Make one from a place, a heap or a region. It passes itself on to the containers in a container.
template <class T> class allocator : public detail::scoped<T> {
  public:
    template <class Other> struct rebind { using other = allocator<Other>; };

    allocator() noexcept = default;
    template <class Place, class = std::enable_if_t<std::is_convertible_v<const Place &, place>>>
    allocator(const Place &where) noexcept : detail::scoped<T>(detail::flat_allocator<T>(where)) {}

    // The adaptor's own may throw in libstdc++, so a vector would copy structs that it can move.
    allocator(const allocator &other) noexcept : detail::scoped<T>(other.outer_allocator()) {}
    allocator &operator=(const allocator &) = default;
    template <class Other>
    allocator(const detail::scoped<Other> &other) noexcept : detail::scoped<T>(other) {}

    // A copy is a new container, and must not allocate in a heap that it was only read from.
    allocator select_on_container_copy_construction() const noexcept {
        return {};
    }
};

using string = std::basic_string<char, std::char_traits<char>, allocator<char>>;

namespace detail {

// These let any kind of string look up a key, with no copy.
struct string_less : std::less<std::string_view> {
    using is_transparent = void;
};
struct string_equal : std::equal_to<std::string_view> {
    using is_transparent = void;
};
struct string_hash {
    using is_transparent = void;
    std::size_t operator()(std::string_view text) const {
        const std::uint64_t hash = add_to_hash(empty_hash, text);
        return hash ^ hash >> 32;
    }
};

template <class Key, class ForString, template <class> class Standard>
using choose = std::conditional_t<std::is_same_v<Key, string>, ForString, Standard<Key>>;
template <class Key> using less = choose<Key, string_less, std::less>;
template <class Key> using equal = choose<Key, string_equal, std::equal_to>;
template <class Key> using hash = choose<Key, string_hash, std::hash>;

} // namespace detail

template <class T> using vector = std::vector<T, allocator<T>>;
template <class T> using deque = std::deque<T, allocator<T>>;
template <class T> using list = std::list<T, allocator<T>>;

template <class Key, class Compare = detail::less<Key>>
using set = std::set<Key, Compare, allocator<Key>>;
template <class Key, class T, class Compare = detail::less<Key>>
using map = std::map<Key, T, Compare, allocator<std::pair<const Key, T>>>;

template <class Key, class Hash = detail::hash<Key>, class Equal = detail::equal<Key>>
using unordered_set = std::unordered_set<Key, Hash, Equal, allocator<Key>>;
template <class Key, class T, class Hash = detail::hash<Key>, class Equal = detail::equal<Key>>
using unordered_map = std::unordered_map<Key, T, Hash, Equal, allocator<std::pair<const Key, T>>>;

template <class T> using unique_ptr = std::unique_ptr<T, detail::deleter<T>>;

// Makes an object in a place, along with any containers that it has.
template <class T, class... Arguments>
unique_ptr<T> make_unique(place where, Arguments &&...arguments) {
    allocator<T> source(where);
    T *const block = source.allocate(1);
    try {
        source.construct(block, std::forward<Arguments>(arguments)...);
    } catch (...) {
        source.deallocate(block, 1);
        throw;
    }
    return unique_ptr<T>(block, where);
}

} // namespace phalloc

#pragma GCC visibility pop

#endif
