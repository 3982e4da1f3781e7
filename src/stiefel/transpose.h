#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace liestack::detail::fused {

/// out(j, i) = sign · in(i, j) for a 4×4 block, in registers.
template <typename T>
void transpose_block(T* out, int64_t out_step, const T* in, int64_t in_step, T sign) {
  using Four [[gnu::vector_size(4 * sizeof(T))]] = T;
  Four rows[4];
  for (int i = 0; i < 4; ++i) {
    std::memcpy(&rows[i], in + (i * in_step), sizeof(Four));
  }
  const Four low01 = __builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5);
  const Four high01 = __builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7);
  const Four low23 = __builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5);
  const Four high23 = __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7);
  const Four columns[4] = {sign * __builtin_shufflevector(low01, low23, 0, 1, 4, 5),
                           sign * __builtin_shufflevector(low01, low23, 2, 3, 6, 7),
                           sign * __builtin_shufflevector(high01, high23, 0, 1, 4, 5),
                           sign * __builtin_shufflevector(high01, high23, 2, 3, 6, 7)};
  for (int j = 0; j < 4; ++j) {
    std::memcpy(out + (j * out_step), &columns[j], sizeof(Four));
  }
}

/// The same for `rows` × `columns` of `in`.
template <typename T>
void transpose_panel(T* out, int64_t out_step, const T* in, int64_t in_step, int64_t rows,
                     int64_t columns, T sign = 1) {
  const int64_t block_rows = rows - (rows % 4);
  const int64_t block_columns = columns - (columns % 4);
  for (int64_t i = 0; i < block_rows; i += 4) {
    for (int64_t j = 0; j < block_columns; j += 4) {
      transpose_block(out + (j * out_step) + i, out_step, in + (i * in_step) + j, in_step, sign);
    }
  }
  for (int64_t i = block_columns == columns ? block_rows : 0; i < rows; ++i) {
    for (int64_t j = i < block_rows ? block_columns : 0; j < columns; ++j) {
      out[(j * out_step) + i] = sign * in[(i * in_step) + j];
    }
  }
}

} // namespace liestack::detail::fused
