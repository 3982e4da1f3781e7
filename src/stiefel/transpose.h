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
  for (int j = 0; j < 4; ++j) {
    const Four column = sign * Four{rows[0][j], rows[1][j], rows[2][j], rows[3][j]};
    std::memcpy(out + (j * out_step), &column, sizeof(Four));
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
