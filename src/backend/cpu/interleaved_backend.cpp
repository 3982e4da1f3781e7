#include "backend/cpu/interleaved_backend.h"

#include "backend/cpu/sums.h"
#include "backend/cpu/transpose.h"
#include "backend/cpu/vectorize.h"

#include <bit>
#include <numeric>

namespace liestack::detail {
namespace {

/// Interleaved matrices, where (i, j) gives that entry of all of them.
template <typename T> struct Lanes {
  explicit Lanes(const at::Tensor& matrices)
      : data(matrices.data_ptr<T>()), count(matrices.size(0)), rows(matrices.size(1)),
        columns(matrices.size(2)), row_step(matrices.stride(1)), column_step(matrices.stride(2)) {}

  T* operator()(int64_t i, int64_t j) const { return data + (i * row_step) + (j * column_step); }

  T* data;
  int64_t count, rows, columns, row_step, column_step;
};

// Whether `interleaved` is the transpose, in memory, of `matrices`.
bool is_one_transpose_from(const at::Tensor& matrices, const at::Tensor& interleaved) {
  const int64_t count = matrices.size(0);
  return !matrices.is_neg() && matrices.stride(0) == matrices.size(1) * matrices.size(2) &&
         (matrices.size(1) == 1 || interleaved.stride(1) == count * matrices.stride(1)) &&
         (matrices.size(2) == 1 || interleaved.stride(2) == count * matrices.stride(2));
}

template <typename T> std::vector<T> squared_norms_by_lane(const at::Tensor& matrices) {
  const int64_t count = matrices.size(0);
  std::vector<T> sums(count);
  const T* data = matrices.const_data_ptr<T>();
  vectorized([&, end = data + matrices.numel()] {
    for (const T* entry = data; entry < end; entry += count) {
      add_products(sums.data(), entry, entry, count);
    }
  });
  return sums;
}

// Of their sizes, and NaN if one is. Without the sign, bits order as sizes do, with NaN above all.
template <typename T> double largest_of(const std::vector<T>& values) {
  using Bits = std::conditional_t<sizeof(T) == sizeof(int32_t), int32_t, int64_t>;
  Bits largest = 0;
  vectorized([&] {
    largest = std::accumulate(values.begin(), values.end(), Bits{0}, [](Bits most, T value) {
      return std::max(most, std::bit_cast<Bits>(std::abs(value)));
    });
  });
  return std::bit_cast<T>(largest);
}

// Lanes [first, first + Width) of out = keep · out + weight · left · right.
template <int64_t Width, typename T>
void multiply_lanes(const Lanes<T> out, const Lanes<T> left, const Lanes<T> right, int64_t first,
                    T keep, T weight, bool only_lower_triangle) {
  using Vector [[gnu::vector_size(Width * sizeof(T))]] = T;
  const auto lanes = [first](T* entry) { return entry + first; };
  for (int64_t i = 0; i < out.rows; ++i) {
    for (int64_t j = 0; j < (only_lower_triangle ? i + 1 : out.columns); ++j) {
      Vector sum = {};
      for (int64_t k = 0; k < left.columns; ++k) {
        Vector a;
        Vector b;
        std::memcpy(&a, lanes(left(i, k)), sizeof(Vector));
        std::memcpy(&b, lanes(right(k, j)), sizeof(Vector));
        sum += a * b;
      }
      sum *= weight;
      if (keep != 0) {
        Vector kept;
        std::memcpy(&kept, lanes(out(i, j)), sizeof(Vector));
        sum += keep * kept;
      }
      std::memcpy(lanes(out(i, j)), &sum, sizeof(Vector));
    }
  }
}

} // namespace

bool InterleavedBackend::suits(int64_t count, int64_t rows, int64_t columns) {
  return count >= 16 && std::min(rows, columns) <= 12 && rows * columns <= 256;
}

BatchLimits InterleavedBackend::limits() const {
  return {.largest_joined = INT64_MAX, .piece = 12000, .is_queued = false};
}

at::Tensor InterleavedBackend::empty(const at::Tensor& like, int64_t rows, int64_t columns) {
  const int64_t count = like.size(0);
  return scratch_.take({count, rows, columns}, {1, columns * count, count}, like.scalar_type());
}

at::Tensor InterleavedBackend::arrange(const at::Tensor& matrices, const at::Tensor& like) {
  const int64_t count = like.size(0);
  at::Tensor out = like.stride(1) < like.stride(2) ? empty(like, like.size(2), like.size(1)).mT()
                                                   : empty(like, like.size(1), like.size(2));
  if (!is_one_transpose_from(matrices, out)) {
    return out.copy_(matrices);
  }
  with_element_type(out, [&]<typename T>(T) {
    transpose(out.data_ptr<T>(), count, matrices.const_data_ptr<T>(), matrices.stride(0), count,
              matrices.stride(0));
  });
  return out;
}

void InterleavedBackend::put_back(const at::Tensor& matrices, const at::Tensor& arranged) {
  if (!is_one_transpose_from(matrices, arranged)) {
    matrices.copy_(arranged);
    return;
  }
  const int64_t count = matrices.size(0);
  with_element_type(arranged, [&]<typename T>(T) {
    transpose(matrices.data_ptr<T>(), matrices.stride(0), arranged.const_data_ptr<T>(), count,
              matrices.stride(0), count);
  });
}

void InterleavedBackend::multiply(const at::Tensor& out, const Term& base,
                                  c10::ArrayRef<Product> products, Symmetry symmetry) {
  with_element_type(out, [&]<typename T>(T) {
    const Lanes<T> result(out);
    const bool is_half = symmetry != Symmetry::None;
    auto keep = static_cast<T>(start_from(out, base));
    for (const Product& product : products) {
      const Lanes<T> left(product.left);
      const Lanes<T> right(product.right);
      const auto weight = static_cast<T>(product.weight);
      with_target([&]<typename Set>(Set) {
        constexpr int64_t kWidth = Set::kBytes / sizeof(T);
        Set::run([&] {
          int64_t first = 0;
          for (; first + kWidth <= result.count; first += kWidth) {
            multiply_lanes<kWidth>(result, left, right, first, keep, weight, is_half);
          }
          for (; first < result.count; ++first) {
            multiply_lanes<1>(result, left, right, first, keep, weight, is_half);
          }
        });
      });
      keep = 1;
    }
    vectorized([&, sign = static_cast<T>(symmetry)] {
      for (int64_t i = 0; is_half && i < result.rows; ++i) {
        for (int64_t j = 0; j < i; ++j) {
          std::transform(result(i, j), result(i, j) + result.count, result(j, i),
                         [sign](T entry) { return sign * entry; });
        }
      }
    });
  });
}

at::Tensor InterleavedBackend::adjoint(const at::Tensor& square) {
  at::Tensor out = Backend::empty_like(square);
  with_element_type(out, [&]<typename T>(T) {
    const Lanes<T> from(square);
    const Lanes<T> to(out);
    for (int64_t i = 0; i < from.rows; ++i) {
      for (int64_t j = 0; j < from.rows; ++j) {
        std::copy_n(from(j, i), from.count, to(i, j));
      }
    }
  });
  return out;
}

void InterleavedBackend::set_exact_diagonal(const at::Tensor& gram, const at::Tensor& x) {
  with_element_type(x, [&]<typename T>(T) {
    const Lanes<T> entries(x);
    const Lanes<T> grams(gram);
    std::vector<double> sums;
    vectorized([&] {
      for (int64_t j = 0; j < entries.columns; ++j) {
        sums.assign(entries.count, -1);
        for (int64_t i = 0; i < entries.rows; ++i) {
          add_products(sums.data(), entries(i, j), entries(i, j), entries.count);
        }
        std::ranges::copy(sums, grams(j, j));
      }
    });
  });
}

void InterleavedBackend::zero_if_below(const at::Tensor& matrices, double share,
                                       const at::Tensor& yardstick) {
  with_element_type(matrices, [&]<typename T>(T) {
    const std::vector<T> squares = squared_norms_by_lane<T>(matrices);
    const std::vector<T> limits = squared_norms_by_lane<T>(yardstick);
    T* const end = matrices.data_ptr<T>() + matrices.numel();
    for (size_t lane = 0; lane < squares.size(); ++lane) {
      if (squares[lane] <= share * share * limits[lane]) {
        for (T* entry = matrices.data_ptr<T>(); entry < end; entry += squares.size()) {
          entry[lane] = 0;
        }
      }
    }
  });
}

Measurement InterleavedBackend::frobenius_norm(const at::Tensor& matrices) {
  return with_element_type(matrices, [&]<typename T>(T) {
    return Measurement(std::sqrt(largest_of(squared_norms_by_lane<T>(matrices))));
  });
}

// At these sizes the 1-norm is hardly ever the less.
Measurement InterleavedBackend::norm_bound(const at::Tensor& hermitian) {
  return frobenius_norm(hermitian);
}

Measurement InterleavedBackend::probe_drift(const at::Tensor& x) {
  return with_element_type(x, [&]<typename T>(T) {
    const Lanes<T> entries(x);
    const int64_t count = entries.count;
    std::vector<T> v(entries.columns);
    std::vector<T> errors(entries.columns * count);
    for (int64_t j = 0; j < entries.columns; ++j) {
      v[j] = static_cast<T>(probe_entry(j));
      std::fill_n(&errors[j * count], count, -v[j]);
    }
    std::vector<T> image(count);
    vectorized([&] {
      for (int64_t i = 0; i < entries.rows; ++i) {
        std::ranges::fill(image, 0);
        for (int64_t j = 0; j < entries.columns; ++j) {
          add_scaled(image.data(), v[j], entries(i, j), count);
        }
        for (int64_t j = 0; j < entries.columns; ++j) {
          add_products(&errors[j * count], image.data(), entries(i, j), count);
        }
      }
    });
    return Measurement(largest_of(errors));
  });
}

} // namespace liestack::detail
