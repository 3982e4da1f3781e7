#include "backend/cpu/transpose.h"

#include "backend/cpu/vectorize.h"

#include <cstring>
#include <utility>

namespace liestack::detail {
namespace {

// out = the first or the second halves of a and b, with their entries in turn.
template <size_t Half, typename Vector, size_t... Lane>
[[gnu::always_inline]] inline void zip(Vector& out, const Vector& a, const Vector& b,
                                       std::index_sequence<Lane...> /*lanes*/) {
  constexpr size_t kLanes = sizeof...(Lane);
#ifdef __clang__
  out = __builtin_shufflevector(a, b, (Lane / 2) + (Half * kLanes / 2) + (Lane % 2 * kLanes)...);
#else
  out = __builtin_shuffle(
      a, b, decltype(a < b){(Lane / 2) + (Half * kLanes / 2) + (Lane % 2 * kLanes)...});
#endif
}

// A square block in registers: zipping its halves log₂(Side) times transposes it.
template <int Side, typename T>
[[gnu::always_inline]] inline void transpose_block(T* out, int64_t out_step, const T* in,
                                                   int64_t in_step, T sign) {
  using Vector [[gnu::vector_size(Side * sizeof(T))]] = T;
  Vector rows[Side];
#pragma GCC unroll 16
  for (int i = 0; i < Side; ++i) {
    std::memcpy(&rows[i], in + (i * in_step), sizeof(Vector));
  }
#pragma GCC unroll 4
  for (int round = 1; round < Side; round *= 2) {
    Vector zipped[Side];
#pragma GCC unroll 8
    for (int64_t i = 0; i < Side / 2; ++i) {
      zip<0>(zipped[2 * i], rows[i], rows[i + (Side / 2)], std::make_index_sequence<Side>());
      zip<1>(zipped[(2 * i) + 1], rows[i], rows[i + (Side / 2)], std::make_index_sequence<Side>());
    }
#pragma GCC unroll 16
    for (int i = 0; i < Side; ++i) {
      rows[i] = zipped[i];
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < Side; ++i) {
    const Vector row = sign * rows[i];
    std::memcpy(out + (i * out_step), &row, sizeof(Vector));
  }
}

// In the largest blocks that fit. The last of each row and column overlaps the one before it.
template <typename Set, int Side, typename T>
void transpose_in_blocks(T* out, int64_t out_step, const T* in, int64_t in_step, int64_t rows,
                         int64_t columns, T sign) {
  if constexpr (Side > 1) {
    if (rows < Side || columns < Side) {
      transpose_in_blocks<Set, Side / 2>(out, out_step, in, in_step, rows, columns, sign);
      return;
    }
  }
  Set::run([=] {
    for (int64_t top = 0; top < rows; top += Side) {
      for (int64_t left = 0; left < columns; left += Side) {
        const int64_t i = std::min(top, rows - Side);
        const int64_t j = std::min(left, columns - Side);
        transpose_block<Side>(out + (j * out_step) + i, out_step, in + (i * in_step) + j, in_step,
                              sign);
      }
    }
  });
}

} // namespace

template <typename T>
void transpose(T* out, int64_t out_step, const T* in, int64_t in_step, int64_t rows,
               int64_t columns, T sign) {
  with_target([&]<typename Set>(Set) {
    transpose_in_blocks<Set, Set::kBytes / sizeof(T)>(out, out_step, in, in_step, rows, columns,
                                                      sign);
  });
}

template void transpose(float*, int64_t, const float*, int64_t, int64_t, int64_t, float);
template void transpose(double*, int64_t, const double*, int64_t, int64_t, int64_t, double);

} // namespace liestack::detail
