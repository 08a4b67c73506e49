// Finds the types of a struct's members, for layout.hpp. Include <phalloc.hpp> instead.
//
// An aggregate has as many members as it takes initialisers, and a structured binding of that many
// names then shows their types.
#ifndef PHALLOC_FIELDS_HPP
#define PHALLOC_FIELDS_HPP

#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>

namespace phalloc {

// A class that is no plain struct can list the types of its bases and members, in order:
//     using phalloc_fields = phalloc::fields<decltype(name), decltype(age)>;
template <class... Types> struct fields {};

namespace detail {

inline constexpr std::size_t max_fields = 32;

template <class, template <class> class Test, class T> inline constexpr bool passes_test = false;
template <template <class> class Test, class T>
inline constexpr bool passes_test<std::void_t<Test<T>>, Test, T> = true;

// Whether Test<T> is well formed.
template <template <class> class Test, class T>
inline constexpr bool has = passes_test<void, Test, T>;

struct any_field {
    template <class Field> operator Field() const;
};

// A structured binding does not compile for a struct that has a base or an anonymous union.
template <class T> struct unbindable_field {
    template <class Field,
              class = std::enable_if_t<std::is_union_v<Field> || std::is_base_of_v<Field, T>>>
    operator Field() const;
};

template <class... Types> fields<Types...> types_of(const Types &...);

template <std::size_t Count> struct arity;

template <> struct arity<0> {
    template <class T> using fits = decltype(T{});
    template <class T> using has_more = decltype(T{any_field()});
    template <class T> using next_is_unbindable = decltype(T{unbindable_field<T>()});
    template <class T> static fields<> bind(T &) {
        return {};
    }
};

// clang-format off
// Empty braces initialise exactly one member, even if that is an array.
#define PHALLOC_BRACES(number) {}
#define PHALLOC_NAME(number) field##number
#define PHALLOC_ARITY(count)                                                     \
    template <> struct arity<count> {                                            \
        template <class T>                                                       \
        using fits = decltype(T{PHALLOC_LIST_##count(PHALLOC_BRACES)});          \
        template <class T>                                                       \
        using has_more = decltype(T{PHALLOC_LIST_##count(PHALLOC_BRACES), any_field()}); \
        template <class T>                                                       \
        using next_is_unbindable =                                               \
            decltype(T{PHALLOC_LIST_##count(PHALLOC_BRACES), unbindable_field<T>()}); \
        template <class T> static auto bind(T &object) {                         \
            [[maybe_unused]] auto &[PHALLOC_LIST_##count(PHALLOC_NAME)] = object; \
            return decltype(types_of(PHALLOC_LIST_##count(PHALLOC_NAME)))();     \
        }                                                                        \
    };
#define PHALLOC_LIST_1(item) item(1)
#define PHALLOC_LIST_2(item) PHALLOC_LIST_1(item), item(2)
#define PHALLOC_LIST_3(item) PHALLOC_LIST_2(item), item(3)
#define PHALLOC_LIST_4(item) PHALLOC_LIST_3(item), item(4)
#define PHALLOC_LIST_5(item) PHALLOC_LIST_4(item), item(5)
#define PHALLOC_LIST_6(item) PHALLOC_LIST_5(item), item(6)
#define PHALLOC_LIST_7(item) PHALLOC_LIST_6(item), item(7)
#define PHALLOC_LIST_8(item) PHALLOC_LIST_7(item), item(8)
#define PHALLOC_LIST_9(item) PHALLOC_LIST_8(item), item(9)
#define PHALLOC_LIST_10(item) PHALLOC_LIST_9(item), item(10)
#define PHALLOC_LIST_11(item) PHALLOC_LIST_10(item), item(11)
#define PHALLOC_LIST_12(item) PHALLOC_LIST_11(item), item(12)
#define PHALLOC_LIST_13(item) PHALLOC_LIST_12(item), item(13)
#define PHALLOC_LIST_14(item) PHALLOC_LIST_13(item), item(14)
#define PHALLOC_LIST_15(item) PHALLOC_LIST_14(item), item(15)
#define PHALLOC_LIST_16(item) PHALLOC_LIST_15(item), item(16)
#define PHALLOC_LIST_17(item) PHALLOC_LIST_16(item), item(17)
#define PHALLOC_LIST_18(item) PHALLOC_LIST_17(item), item(18)
#define PHALLOC_LIST_19(item) PHALLOC_LIST_18(item), item(19)
#define PHALLOC_LIST_20(item) PHALLOC_LIST_19(item), item(20)
#define PHALLOC_LIST_21(item) PHALLOC_LIST_20(item), item(21)
#define PHALLOC_LIST_22(item) PHALLOC_LIST_21(item), item(22)
#define PHALLOC_LIST_23(item) PHALLOC_LIST_22(item), item(23)
#define PHALLOC_LIST_24(item) PHALLOC_LIST_23(item), item(24)
#define PHALLOC_LIST_25(item) PHALLOC_LIST_24(item), item(25)
#define PHALLOC_LIST_26(item) PHALLOC_LIST_25(item), item(26)
#define PHALLOC_LIST_27(item) PHALLOC_LIST_26(item), item(27)
#define PHALLOC_LIST_28(item) PHALLOC_LIST_27(item), item(28)
#define PHALLOC_LIST_29(item) PHALLOC_LIST_28(item), item(29)
#define PHALLOC_LIST_30(item) PHALLOC_LIST_29(item), item(30)
#define PHALLOC_LIST_31(item) PHALLOC_LIST_30(item), item(31)
#define PHALLOC_LIST_32(item) PHALLOC_LIST_31(item), item(32)

PHALLOC_ARITY(1) PHALLOC_ARITY(2) PHALLOC_ARITY(3) PHALLOC_ARITY(4)
PHALLOC_ARITY(5) PHALLOC_ARITY(6) PHALLOC_ARITY(7) PHALLOC_ARITY(8)
PHALLOC_ARITY(9) PHALLOC_ARITY(10) PHALLOC_ARITY(11) PHALLOC_ARITY(12)
PHALLOC_ARITY(13) PHALLOC_ARITY(14) PHALLOC_ARITY(15) PHALLOC_ARITY(16)
PHALLOC_ARITY(17) PHALLOC_ARITY(18) PHALLOC_ARITY(19) PHALLOC_ARITY(20)
PHALLOC_ARITY(21) PHALLOC_ARITY(22) PHALLOC_ARITY(23) PHALLOC_ARITY(24)
PHALLOC_ARITY(25) PHALLOC_ARITY(26) PHALLOC_ARITY(27) PHALLOC_ARITY(28)
PHALLOC_ARITY(29) PHALLOC_ARITY(30) PHALLOC_ARITY(31) PHALLOC_ARITY(32)
    // clang-format on

    // Returns the `fields` of an aggregate that has at least Count of them, or void if they are
    // hidden.
    template <class T, std::size_t Count = 0>
    auto bind_fields() {
    using here = arity<Count>;
    if constexpr (has<here::template next_is_unbindable, T>)
        return;
    else if constexpr (Count < max_fields &&
                       has<arity<Count + (Count < max_fields)>::template fits, T>)
        return bind_fields<T, Count + 1>();
    else if constexpr (has<here::template fits, T> && !has<here::template has_more, T>)
        return decltype(here::bind(std::declval<T &>()))();
}

template <class T> using listed_fields = typename T::phalloc_fields;

template <class T> struct standard_fields {};
template <class First, class Second> struct standard_fields<std::pair<First, Second>> {
    using phalloc_fields = fields<First, Second>;
};
template <class T, std::size_t Count> struct standard_fields<std::array<T, Count>> {
    using phalloc_fields = std::conditional_t<Count == 0, fields<>, fields<T[Count + !Count]>>;
};

// A structured binding would show what such a class offers, and not what it holds.
template <class T> using tuple_size_of = decltype(std::tuple_size<T>::value);

template <class T> auto find_fields() {
    if constexpr (has<listed_fields, T>)
        return listed_fields<T>();
    else if constexpr (has<listed_fields, standard_fields<T>>)
        return listed_fields<standard_fields<T>>();
    else if constexpr (std::is_aggregate_v<T> && std::is_class_v<T> && !has<tuple_size_of, T>)
        return bind_fields<T>();
}

// A class's `fields`, or void.
template <class T> using fields_of = decltype(find_fields<T>());

} // namespace detail
} // namespace phalloc

#endif
