#pragma once

#include <cstdint>

namespace liestack::detail {

/// out(j, i) = sign · in(i, j) for `rows` × `columns` of `in`, with those steps between rows. It is
/// for float and double.
template <typename T>
void transpose(T* out, int64_t out_step, const T* in, int64_t in_step, int64_t rows,
               int64_t columns, T sign = 1);

} // namespace liestack::detail
