// Describes a root's type, and every type that it holds or points to. Include <phalloc.hpp>
// instead.
//
// Heap files store the fingerprint, so what goes into it must never change. It must also be the
// same with any compiler: names count only where the members are hidden, and without namespaces.
#ifndef PHALLOC_LAYOUT_HPP
#define PHALLOC_LAYOUT_HPP

#include <phalloc/allocator.hpp>
#include <phalloc/fields.hpp>

#include <functional>

namespace phalloc::detail {

// A short string lies within its object. Some libraries copy all of its room when they move it.
#if defined(_LIBCPP_VERSION)
inline constexpr std::string_view standard_library = "libc++";
inline constexpr bool strings_copy_spare_room = true;
#else
inline constexpr std::string_view standard_library = "libstdc++";
inline constexpr bool strings_copy_spare_room = _GLIBCXX_RELEASE < 12;
#endif

template <class T> using size_of = decltype(sizeof(T));
template <class T> using allocator_of = typename T::allocator_type;
template <class T> using value_of = typename T::value_type;
template <class T> using element_of = typename T::element_type;
template <class T> using comparison_of = typename T::key_compare;
template <class T> using hasher_of = typename T::hasher;
template <class T> using adapted_container_of = typename T::container_type;
template <class T> using deleter_of = typename T::deleter_type;
template <class T> using string_traits_of = typename T::traits_type;
template <class T> using ratio_of = decltype(T::num + T::den);
template <class T> using shared_count_of = decltype(std::declval<T &>().use_count());
template <class T> using memory_resource_of = decltype(std::declval<T &>().resource());

template <class T> inline constexpr bool is_function_object = false;
template <class T> inline constexpr bool is_function_object<std::function<T>> = true;

template <class T> struct arguments_of { using type = fields<>; };
template <template <class...> class Template, class... Types>
struct arguments_of<Template<Types...>> {
    using type = fields<Types...>;
};

// The last identifier of a class's name, before any template arguments; empty if it has none.
template <class T> std::string_view name_of() {
    std::string_view name = __PRETTY_FUNCTION__;
    name.remove_prefix(name.find("T = ") + 4);
    name = name.substr(0, name.find_first_of("<;]"));
    if (const std::size_t colons = name.rfind("::"); colons != std::string_view::npos)
        name.remove_prefix(colons + 2);
    return name.substr(0, name.find('('));
}

class layout {
  public:
    std::uint64_t fingerprint = empty_hash;
    // It has pointers that phalloc::allocator does not answer for.
    bool may_point_out = false;
    // It has padding or spare room, which a copy from the stack may fill with an old pointer.
    bool has_stale_bytes = false;

    template <class T> static layout of(std::uint64_t version) {
        layout result;
        result.add(version);
        result.describe<T>(nullptr);
        return result;
    }

  private:
    // The classes that lead from the root to the one being described.
    struct path {
        const void *type;
        const path *parent;
    };
    template <class T> static inline char identity;

    void add(std::uint64_t number) {
        fingerprint = add_to_hash(fingerprint, {reinterpret_cast<char *>(&number), sizeof number});
    }

    void add(std::string_view word) {
        add(word.size());
        fingerprint = add_to_hash(fingerprint, word);
    }

    template <class Qualified> void describe([[maybe_unused]] const path *parent) {
        using T = std::remove_cv_t<Qualified>;
        static_assert(!std::is_function_v<T> && !std::is_member_function_pointer_v<T>,
                      "a pointer to a function would dangle in the next run");
        if constexpr (std::is_array_v<T>) {
            add(std::extent_v<T>);
            describe<std::remove_extent_t<T>>(parent);
        } else if constexpr (std::is_pointer_v<T> || std::is_reference_v<T>) {
            add("pointer");
            may_point_out = true;
            describe<std::remove_pointer_t<std::remove_reference_t<T>>>(parent);
        } else if constexpr (std::is_void_v<T> || !has<size_of, T>) {
            add("unknown");
            has_stale_bytes = true;
        } else if constexpr (std::is_enum_v<T>) {
            describe<std::underlying_type_t<T>>(parent);
        } else if constexpr (std::is_scalar_v<T>) {
            add(std::is_floating_point_v<T> ? "float"
                : std::is_signed_v<T>       ? "signed"
                                            : "unsigned");
            add(sizeof(T));
            has_stale_bytes |= std::is_same_v<T, long double>;
        } else {
            describe_once<T>(parent);
        }
    }

    template <class T> void describe_once(const path *parent) {
        static_assert(!std::is_polymorphic_v<T> && !is_function_object<T> &&
                          !has<shared_count_of, T>,
                      "virtual functions, std::function and std::shared_ptr point to code, "
                      "which would dangle in the next run");
        std::uint64_t distance = 0;
        for (const path *step = parent; step != nullptr; step = step->parent, distance++) {
            if (step->type == &identity<T>) {
                add("cycle");
                return add(distance);
            }
        }
        const path here = {&identity<T>, parent};
        add(sizeof(T));
        add(alignof(T));
        describe_class<T>(&here);
    }

    template <class T> void describe_class(const path *here) {
        if constexpr (!std::is_void_v<fields_of<T>>) {
            describe_each(fields_of<T>(), here);
            has_stale_bytes |= copies_padding<T>(fields_of<T>());
        } else if constexpr (has<allocator_of, T> && has<value_of, T>) {
            describe_container<T>(here);
        } else if constexpr (has<adapted_container_of, T>) {
            add(name_of<T>());
            describe<adapted_container_of<T>>(here);
        } else if constexpr (has<deleter_of, T> && has<element_of, T>) {
            may_point_out |= !std::is_base_of_v<bound_place, deleter_of<T>>;
            add("owner");
            describe<element_of<T>>(here);
        } else {
            add(name_of<T>());
            add(standard_library);
            describe_each(typename arguments_of<T>::type(), here);
            may_point_out |= !std::is_empty_v<T>;
            has_stale_bytes |= !std::is_empty_v<T> && !std::has_unique_object_representations_v<T>;
        }
        if constexpr (has<ratio_of, T>) {
            add(static_cast<std::uint64_t>(T::num));
            add(static_cast<std::uint64_t>(T::den));
        }
    }

    template <class T> void describe_container(const path *here) {
        static_assert(!has<memory_resource_of, allocator_of<T>>,
                      "std::pmr points to its memory resource, which would dangle in the next run");
        add(name_of<T>());
        add(standard_library);
        constexpr bool is_bound = std::is_base_of_v<bound_place, allocator_of<T>>;
        add(is_bound ? "phalloc" : name_of<allocator_of<T>>());
        if constexpr (has<comparison_of, T>)
            add(name_of<comparison_of<T>>());
        if constexpr (has<hasher_of, T>)
            add(name_of<hasher_of<T>>());
        describe<value_of<T>>(here);
        may_point_out |= !is_bound;
        has_stale_bytes |= strings_copy_spare_room && has<string_traits_of, T>;
    }

    template <class... Types>
    void describe_each(fields<Types...>, [[maybe_unused]] const path *here) {
        add(sizeof...(Types));
        (describe<Types>(here), ...);
    }

    // A compiler copies a plain struct whole, and any run of plain members in another.
    template <class T, class... Types> static bool copies_padding(fields<Types...>) {
        struct member {
            std::size_t size, alignment;
            bool is_plain;
        };
        std::size_t end = 0;
        bool follows_plain = false;
        for (const member &next : std::initializer_list<member>{
                 // NOLINTNEXTLINE(bugprone-sizeof-expression)
                 {sizeof(Types), alignof(Types), std::is_trivially_destructible_v<Types>}...}) {
            const std::size_t gap = -end % next.alignment;
            if (gap > 0 && follows_plain && next.is_plain)
                return true;
            end += gap + next.size;
            follows_plain = next.is_plain;
        }
        return std::is_trivially_destructible_v<T> && !std::is_empty_v<T> && end != sizeof(T);
    }
};

} // namespace phalloc::detail

#endif
