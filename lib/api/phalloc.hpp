// phalloc's persistent heaps and regions, for C++17 and later. See docs/cxx.md.
//
//     phalloc::heap heap("notes.heap");
//     auto &notes = heap.root<phalloc::vector<phalloc::string>>("notes");
//     heap.transact([&] { notes.emplace_back("durable on return"); });
#ifndef PHALLOC_HPP
#define PHALLOC_HPP

#include <phalloc/allocator.hpp>
#include <phalloc/layout.hpp>

#include <atomic>
#include <exception>
#include <mutex>
#include <shared_mutex>

namespace phalloc {

// When a transaction's commit searches its pages for pointers out of the heap.
enum class pointer_check {
    where_exact, // if the typed roots have pointers that could, and no bytes that could seem to
    always,
    never
};

// A region. Its destructor frees every block there, and runs no destructor of theirs.
class region {
  public:
    region() : handle_(detail::check(phalloc_region_create())) {}

    phalloc_heap *get() const noexcept {
        return handle_.get();
    }
    operator place() const noexcept {
        place where;
        where.word_ = reinterpret_cast<std::uintptr_t>(get());
        return where;
    }

  private:
    struct destroy {
        void operator()(phalloc_heap *handle) const noexcept {
            phalloc_region_destroy(handle);
        }
    };
    std::unique_ptr<phalloc_heap, destroy> handle_;
};

// An open heap file, with a lock that admits one transaction or any number of readings. Its
// destructor closes it WITHOUT a commit.
class heap {
  public:
    explicit heap(const std::string &path, const phalloc_open_options &options = {})
        : handle_(detail::check(phalloc_open(path.c_str(), &options))), place_(handle_.get()),
          is_read_only_(options.flags & PHALLOC_OPEN_READ_ONLY || options.snapshot != nullptr) {}
    heap(const std::string &path, unsigned flags) : heap(path, with_flags(flags)) {}

    phalloc_heap *get() const noexcept {
        return handle_.get();
    }
    operator place() const noexcept {
        return place_;
    }

    // Returns a typed root, or NULL if there is none. Throws EPROTO if it was made with another
    // layout or version, or is not typed.
    template <class T> T *find(const char *name, std::uint64_t version = 0);

    // The same, but makes a missing root as T() would: in this thread's transaction, or in its own.
    template <class T> T &root(const char *name, std::uint64_t version = 0);

    // Calls a function in a transaction, commits, and returns the function's result.
    template <class Function>
    auto transact(Function &&function, pointer_check check = pointer_check::where_exact);

    // Moves a read-only heap to the latest commit, between readings. False if it was there.
    bool refresh();

    // Waits until there is a newer commit, or for ever if the time is negative. It takes no lock.
    bool await_commit(int milliseconds = -1) const {
        return detail::check(phalloc_await_commit(get(), milliseconds)) == 1;
    }

  private:
    friend class reading;
    friend class transaction;

    struct abandon {
        void operator()(phalloc_heap *handle) const noexcept {
            phalloc_abandon(handle);
        }
    };

    template <class T> struct typed_root {
        std::uint64_t magic, fingerprint;
        T value;
    };
    static constexpr std::uint64_t root_magic = 0x746f6f722b2b6370; // "pc++root"

    // Holds the heap's lock. A reading within this thread's transaction or reading takes none.
    class guard {
      public:
        guard(heap &target, bool writes) : access_{target.get(), writes, nullptr, nullptr} {
            if (detail::find_access(target.get()) == nullptr) {
                // Readers queue behind a writer that waits, or they could keep it out for ever.
                const std::lock_guard<std::mutex> turn(target.gate_);
                if (writes)
                    exclusive_ = std::unique_lock(target.mutex_);
                else
                    shared_ = std::shared_lock(target.mutex_);
            } else if (writes) {
                throw error(EDEADLK, "this thread has a transaction or a reading on the heap");
            }
            if (target.is_broken_)
                throw error(EIO, "a rollback failed, so the heap must be opened again");
            if (exclusive_ || shared_)
                access_.outer = std::exchange(detail::innermost_access, &access_);
        }
        ~guard() {
            for (detail::access **link = &detail::innermost_access; *link; link = &(*link)->outer) {
                if (*link == &access_) {
                    *link = access_.outer;
                    break;
                }
            }
        }
        guard(const guard &) = delete;
        guard &operator=(const guard &) = delete;

        const void *misplaced() const noexcept {
            return access_.misplaced;
        }

      private:
        detail::access access_;
        std::unique_lock<std::shared_mutex> exclusive_;
        std::shared_lock<std::shared_mutex> shared_;
    };

    static phalloc_open_options with_flags(unsigned flags) noexcept {
        phalloc_open_options options{};
        options.flags = flags;
        return options;
    }

    template <class T> std::uint64_t note_layout(std::uint64_t version) {
        const detail::layout layout = detail::layout::of<T>(version);
        if (layout.has_stale_bytes)
            has_stale_bytes_ = true;
        if (layout.may_point_out && !is_read_only_ && !may_point_out_.exchange(true))
            phalloc_wipe_freed(get());
        return layout.fingerprint;
    }

    std::unique_ptr<phalloc_heap, abandon> handle_;
    place place_;
    const bool is_read_only_;
    std::mutex gate_;
    std::shared_mutex mutex_;
    bool is_broken_ = false;                                          // under the lock
    std::atomic<bool> may_point_out_{false}, has_stale_bytes_{false}; // as for any of its roots
};

// While one lives, no other thread has a transaction on the heap or refreshes it.
class reading {
  public:
    explicit reading(heap &target) : guard_(target, false) {}

  private:
    heap::guard guard_;
};

// While one lives, this thread has the heap to itself. The destructor rolls the heap back,
// unless commit has succeeded and no exception is passing.
class transaction {
  public:
    explicit transaction(heap &target, pointer_check check = pointer_check::where_exact)
        : heap_(target), check_(check), guard_(target, true) {
        if (target.is_read_only_)
            throw error(EROFS, "a read-only heap has no transactions");
        if (check == pointer_check::always)
            phalloc_wipe_freed(target.get());
    }

    ~transaction() {
        if (has_committed_ && std::uncaught_exceptions() == exceptions_)
            return;
        const int saved_errno = errno;
        heap_.is_broken_ = phalloc_rollback(heap_.get()) != 0;
        errno = saved_errno;
    }

    // Throws EFAULT if the heap would point out of itself.
    void commit() {
        has_committed_ = false;
        if (check_ != pointer_check::never && guard_.misplaced() != nullptr)
            detail::fail(EFAULT,
                         "the container at %p points out of the heap: it was made for ordinary "
                         "memory or a region; assign it, or make it under phalloc::allocate_in",
                         guard_.misplaced());
        const bool searches = check_ == pointer_check::where_exact
                                  ? heap_.may_point_out_ && !heap_.has_stale_bytes_
                                  : check_ == pointer_check::always;
        detail::check((searches ? phalloc_commit_checked : phalloc_commit)(heap_.get()));
        has_committed_ = true;
    }

  private:
    heap &heap_;
    const pointer_check check_;
    const int exceptions_ = std::uncaught_exceptions();
    bool has_committed_ = false;
    heap::guard guard_;
};

// While one lives, this thread's malloc and new allocate in that place, as do its new containers.
class route {
  public:
    explicit route(place where) : default_(where) {
        detail::check(phalloc_route(where.get(), &previous_));
        if (where.is_file() && !keeps_exceptions_out()) {
            phalloc_route(previous_, nullptr);
            throw error(ENOTSUP, "cannot route: exceptions would be allocated in the heap, as when "
                                 "the C++ runtime is linked statically");
        }
    }
    ~route() {
        phalloc_route(previous_, nullptr);
    }
    route(const route &) = delete;
    route &operator=(const route &) = delete;

  private:
    // Has the standard library throw, once.
    static bool keeps_exceptions_out() {
        static const bool does = [] {
            try {
                return std::stoi("") != 0;
            } catch (const std::invalid_argument &thrown) {
                const phalloc_heap *ordinary = phalloc_persistent_heap();
                return phalloc_heap_of(&thrown) == ordinary &&
                       phalloc_heap_of(thrown.what()) == ordinary;
            }
        }();
        return does;
    }

    allocate_in default_;
    phalloc_heap *previous_ = nullptr;
};

template <class T> T *heap::find(const char *name, std::uint64_t version) {
    const std::uint64_t fingerprint = note_layout<T>(version);
    const reading lock(*this);
    auto *found = static_cast<typed_root<T> *>(phalloc_root_get(get(), name));
    if (found == nullptr)
        return detail::check<T *>(nullptr, errno == ENOENT);
    if (found->magic != root_magic)
        detail::fail(EPROTO, "the root \"%s\" is not a typed one", name);
    if (found->fingerprint != fingerprint)
        detail::fail(EPROTO,
                     "the root \"%s\" was made with another layout, version or standard library",
                     name);
    return &found->value;
}

template <class T> T &heap::root(const char *name, std::uint64_t version) {
    if (T *found = find<T>(name, version))
        return *found;
    if (is_read_only_)
        detail::fail(ENOENT, "the heap is read-only, and has no root \"%s\"", name);
    const auto make = [&] {
        // Another thread may have made it before this one had the lock.
        if (T *found = find<T>(name, version))
            return found;
        auto made = phalloc::make_unique<typed_root<T>>(*this);
        made->magic = root_magic;
        made->fingerprint = note_layout<T>(version);
        detail::check(phalloc_root_set(get(), name, made.get()));
        return &made.release()->value;
    };
    const detail::access *access = detail::find_access(get());
    return *(access != nullptr && access->writes ? make() : transact(make));
}

template <class Function> auto heap::transact(Function &&function, pointer_check check) {
    transaction current(*this, check);
    if constexpr (std::is_void_v<std::invoke_result_t<Function>>) {
        std::forward<Function>(function)();
        current.commit();
    } else {
        auto result = std::forward<Function>(function)();
        current.commit();
        return result;
    }
}

inline bool heap::refresh() {
    const guard lock(*this, true);
    return detail::check(phalloc_refresh(get())) == 1;
}

} // namespace phalloc

#endif
