#include "backend/cpu/cpu_backend.h"

#include "backend/cpu/vectorize.h"

#include <cmath>

namespace liestack::detail {
namespace {

// out = update(out, a, b) for each entry.
template <typename Update>
void update_entries(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b,
                    const Update& update) {
  TORCH_INTERNAL_ASSERT(are_laid_out_alike(out, a) && are_laid_out_alike(out, b));
  with_element_type(out, [&]<typename T>(T) {
    T* result = out.data_ptr<T>();
    const T* first = a.const_data_ptr<T>();
    const T* second = b.const_data_ptr<T>();
    for_each_chunk(out.numel(), [=](int64_t begin, int64_t end) {
      const Update local = update; // So that the compiler knows that no store changes it.
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) {
        result[i] = local(result[i], first[i], second[i]);
      }
    });
  });
}

// With the shorter step innermost.
template <typename T> void add_to_diagonals(T* data, const at::Tensor& matrices, T term) {
  std::pair outer(matrices.size(0), matrices.stride(0));
  std::pair inner(matrices.size(1), matrices.stride(1) + matrices.stride(2));
  if (outer.second < inner.second) {
    std::swap(outer, inner);
  }
  for (int64_t i = 0; i < outer.first; ++i) {
    for (int64_t j = 0; j < inner.first; ++j) {
      data[(i * outer.second) + (j * inner.second)] += term;
    }
  }
}

} // namespace

bool are_laid_out_alike(const at::Tensor& a, const at::Tensor& b) {
  const at::IntArrayRef sizes = a.sizes();
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] != b.sizes()[d] || (sizes[d] > 1 && a.strides()[d] != b.strides()[d])) {
      return false;
    }
  }
  return true;
}

at::Tensor CpuBackend::empty_like(const at::Tensor& like, at::ScalarType type) {
  return scratch_.take(like.sizes(), like.strides(), type);
}

double CpuBackend::start_from(const at::Tensor& out, const Term& base) {
  if (!base.matrix.defined() || base.matrix.is_same(out)) {
    return base.weight;
  }
  assign(out, base, 0);
  return 1;
}

void CpuBackend::assign(const at::Tensor& out, c10::ArrayRef<Term> terms, double identity) {
  with_element_type(out, [&]<typename T>(T) {
    T* result = out.data_ptr<T>();
    c10::SmallVector<std::pair<T, const T*>, 10> sources;
    for (const Term& term : terms) {
      TORCH_INTERNAL_ASSERT(are_laid_out_alike(out, term.matrix));
      sources.emplace_back(static_cast<T>(term.weight), term.matrix.const_data_ptr<T>());
    }
    const bool changes_entries =
        sources.size() > 1 || sources[0] != std::pair<T, const T*>(1, result);
    for_each_chunk(changes_entries ? out.numel() : 0, [&](int64_t begin, int64_t end) {
      // Two terms at a time, which halves the stores.
      for (size_t k = 0; k < sources.size(); k += 2) {
        const bool is_pair = k + 1 < sources.size();
        const T a = sources[k].first;
        const T* first = sources[k].second;
        const T b = is_pair ? sources[k + 1].first : 0;
        const T* second = sources[is_pair ? k + 1 : k].second;
        if (k == 0) { // NOLINT(bugprone-branch-clone): it does not see past the pragma.
#pragma omp simd
          for (int64_t i = begin; i < end; ++i) {
            result[i] = (a * first[i]) + (b * second[i]);
          }
        } else {
#pragma omp simd
          for (int64_t i = begin; i < end; ++i) {
            result[i] += (a * first[i]) + (b * second[i]);
          }
        }
      }
    });
    if (identity != 0) {
      add_to_diagonals(result, out, static_cast<T>(identity));
    }
  });
}

void CpuBackend::add_squares(const at::Tensor& out, double keep, double weight,
                             const at::Tensor& values) {
  // As a change of `out`, since `keep` is too near 1 to be rounded.
  update_entries(out, values, values, [keep, weight]<typename T>(T old, T value, T) {
    return old + ((static_cast<T>(weight) * value * value) - (static_cast<T>(1 - keep) * old));
  });
}

void CpuBackend::raise_to(const at::Tensor& out, const at::Tensor& values) {
  update_entries(out, values, values,
                 [](auto old, auto value, auto) { return value > old ? value : old; });
}

void CpuBackend::divide_by_root(const at::Tensor& out, const at::Tensor& values,
                                const at::Tensor& squares, double offset) {
  update_entries(out, values, squares, [offset]<typename T>(T, T value, T square) {
    return value / (std::sqrt(square) + static_cast<T>(offset));
  });
}

} // namespace liestack::detail
