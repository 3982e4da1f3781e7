// The operations of `CpuBackend` on columns. Seen from the rows' stride, the memory of a batch in
// any of the CPU's layouts is outer×rows×inner, and that of a number per column is outer×inner.
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/sums.h"
#include "backend/cpu/vectorize.h"

#include <array>

namespace liestack::detail {
namespace {

struct ColumnLayout {
  explicit ColumnLayout(const at::Tensor& matrices)
      : rows(matrices.size(1)), inner(rows == 1 ? matrices.numel() : matrices.stride(1)),
        outer(matrices.numel() / (rows * inner)) {}

  int64_t rows, inner, outer;
};

template <typename T> struct Summand {
  const T *left, *right;
  T* sums;
};

template <typename T>
void sum_along_memory(const ColumnLayout& layout, c10::ArrayRef<Summand<T>> summands) {
  const int64_t rows = layout.rows;
  for_each_item(layout.outer, rows * std::ssize(summands), [&](int64_t column) {
    for (const auto& [left, right, sums] : summands) {
      sums[column] = long_dot(left + (column * rows), right + (column * rows), rows);
    }
  });
}

template <typename T>
void sum_across_memory(const ColumnLayout& layout, c10::ArrayRef<Summand<T>> summands) {
  constexpr int64_t kWidth = 256;
  constexpr int64_t kShortSum = 32; // These add up in double precision.
  const int64_t rows = layout.rows;
  const int64_t inner = layout.inner;
  const int64_t bands = (inner + kWidth - 1) / kWidth;
  for_each_item(layout.outer * bands, rows * std::min(inner, kWidth), [&](int64_t item) {
    const int64_t first = item % bands * kWidth;
    const int64_t width = std::min(kWidth, inner - first);
    const int64_t start = (item / bands * rows * inner) + first;
    std::array<T, kWidth> part;
    std::array<double, kWidth> whole;
    for (const auto& [left, right, sums] : summands) {
      std::fill_n(whole.data(), width, 0);
      for (int64_t top = 0; top < rows; top += kShortSum) {
        std::fill_n(part.data(), width, 0);
        for (int64_t i = top; i < std::min(rows, top + kShortSum); ++i) {
          add_products(part.data(), left + start + (i * inner), right + start + (i * inner), width);
        }
        add_scaled(whole.data(), T{1}, part.data(), width);
      }
      std::copy_n(whole.data(), width, sums + (item / bands * inner) + first);
    }
  });
}

} // namespace

c10::SmallVector<at::Tensor, 3> CpuBackend::column_products(c10::ArrayRef<Pair> pairs) {
  const at::Tensor& like = pairs.front().left;
  c10::SmallVector<at::Tensor, 3> results;
  with_element_type(like, [&]<typename T>(T) {
    c10::SmallVector<Summand<T>, 3> summands;
    for (const Pair& pair : pairs) {
      TORCH_INTERNAL_ASSERT(are_laid_out_alike(like, pair.left) &&
                            are_laid_out_alike(like, pair.right));
      results.push_back(empty(like, 1, like.size(2)));
      summands.push_back({pair.left.const_data_ptr<T>(), pair.right.const_data_ptr<T>(),
                          results.back().data_ptr<T>()});
    }
    const ColumnLayout layout(like);
    layout.inner == 1 ? sum_along_memory<T>(layout, summands)
                      : sum_across_memory<T>(layout, summands);
  });
  return results;
}

void CpuBackend::scale_columns(const at::Tensor& out, const at::Tensor& matrices,
                               const at::Tensor& factors) {
  TORCH_INTERNAL_ASSERT(are_laid_out_alike(out, matrices));
  with_element_type(out, [&]<typename T>(T) {
    const ColumnLayout layout(out);
    const int64_t run = layout.inner == 1 ? layout.rows : layout.inner;
    T* result = out.data_ptr<T>();
    const T* source = matrices.const_data_ptr<T>();
    const T* all = factors.const_data_ptr<T>();
    for_each_item(out.numel() / run, run, [=](int64_t item) {
      T* to = result + (item * run);
      const T* from = source + (item * run);
      if (layout.inner == 1) {
        const T factor = all[item];
#pragma omp simd
        for (int64_t i = 0; i < run; ++i) {
          to[i] = from[i] * factor;
        }
      } else {
        const T* each = all + (item / layout.rows * run);
#pragma omp simd
        for (int64_t i = 0; i < run; ++i) {
          to[i] = from[i] * each[i];
        }
      }
    });
  });
}

void CpuBackend::divide_by_pair_sums(const at::Tensor& square, const at::Tensor& terms) {
  with_element_type(square, [&]<typename T>(T) {
    // The memory is outer×side×side×lanes, and the sums are the same by rows as by columns.
    const int64_t side = square.size(1);
    const int64_t lanes = side == 1 ? 1 : std::min(square.stride(1), square.stride(2));
    T* data = square.data_ptr<T>();
    const T* all = terms.const_data_ptr<T>();
    for_each_item(square.numel() / (side * lanes), side * lanes, [=](int64_t item) {
      T* row = data + (item * side * lanes);
      const T* own = all + (item * lanes);
      const T* others = all + (item / side * side * lanes);
      if (lanes == 1) {
#pragma omp simd
        for (int64_t j = 0; j < side; ++j) {
          row[j] /= *own + others[j];
        }
        return;
      }
      for (int64_t j = 0; j < side * lanes; j += lanes) {
#pragma omp simd
        for (int64_t lane = 0; lane < lanes; ++lane) {
          row[j + lane] /= own[lane] + others[j + lane];
        }
      }
    });
  });
}

} // namespace liestack::detail
