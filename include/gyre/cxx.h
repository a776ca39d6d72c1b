/* Defines the shorthands of the other headers for C++17, which has no compound literals.

   GY_SHAPE, GY_SCALAR, GY_NONE, GY_TUPLE, GY_DICT, GY_AXES and GY_KEEP_AXES are written as in C,
   but axes last only until the end of the statement. GY_OPTIONS becomes:

       auto options = gy_options<gy_context_options>();
       options.threads = 1;

   No exception may leave a callback: catch it, and return `gy_fail` or a status. */
#ifndef GYRE_CXX_H
#define GYRE_CXX_H

#include "gyre/nest.h"
#include "gyre/ops.h"

#ifdef __cplusplus
extern "C++" {

/* Returns options with every default. This serves every struct that begins with its own size. */
template <typename Options> constexpr Options gy_options() {
    Options options{};
    options.size = sizeof options;
    return options;
}

/* For the macros only. */
namespace gy_detail {

template <typename... Sizes> constexpr gy_shape shape(Sizes... sizes) {
    return {sizeof...(sizes), {static_cast<int64_t>(sizes)...}};
}

template <typename... Axes> constexpr gy_axes axes(bool keep, Axes... positions) {
    return {keep, sizeof...(positions), {static_cast<int64_t>(positions)...}};
}

constexpr const gy_axes *address(const gy_axes &temporary) { return &temporary; }

template <size_t count> gy_value tuple(gy_trace *t, const gy_value (&items)[count]) {
    return gy_tuple(t, items, count);
}

template <size_t count> gy_value dict(gy_trace *t, const gy_entry (&entries)[count]) {
    return gy_dict(t, entries, count);
}

} // namespace gy_detail
}

#define GY_SHAPE(...) (gy_detail::shape(__VA_ARGS__))
#define GY_SCALAR (gy_shape{})
#define GY_NONE (gy_value{})
#define GY_TUPLE(t, ...) (gy_detail::tuple(t, {__VA_ARGS__}))
#define GY_DICT(t, ...) (gy_detail::dict(t, {__VA_ARGS__}))
#define GY_AXES(...) (gy_detail::address(gy_detail::axes(false, __VA_ARGS__)))
#define GY_KEEP_AXES(...) (gy_detail::address(gy_detail::axes(true, __VA_ARGS__)))
#endif

#endif
