#include "backend/cpu/dense_backend.h"

#include "backend/cpu/dense_product.h"
#include "backend/cpu/sums.h"
#include "backend/cpu/transpose.h"
#include "backend/cpu/vectorize.h"

#include <array>
#include <numeric>

namespace liestack::detail {
namespace {

// Rows that one thread transposes at a time.
constexpr int64_t kBand = 32;

bool is_stored_by_rows(const at::Tensor& x) {
  return x.stride(1) != 1 && x.size(2) > 1;
}

template <typename T> void mirror_lower_triangle(T* data, int64_t count, int64_t side, T sign) {
  constexpr int64_t kBlock = 16;
  const int64_t bands = (side + kBlock - 1) / kBlock;
  for_each_item(count * bands, kBlock * side / 2, [&](int64_t item) {
    T* matrix = data + (item / bands * side * side);
    // Long and short bands alternate, so that threads get equal shares.
    const int64_t band = item % bands;
    const int64_t top = (band % 2 == 0 ? band / 2 : bands - 1 - (band / 2)) * kBlock;
    const int64_t bottom = std::min(side, top + kBlock);
    for (int64_t i = top; i < bottom; ++i) {
      for (int64_t j = i + 1; j < bottom; ++j) {
        matrix[(i * side) + j] = sign * matrix[(j * side) + i];
      }
    }
    transpose(matrix + (top * side) + bottom, side, matrix + (bottom * side) + top, side,
              side - bottom, bottom - top, sign);
  });
}

// Of each matrix. One that overflows the matrices' type is infinite.
std::vector<double> squared_norms(const at::Tensor& matrices) {
  constexpr int64_t kPiece = 16384;
  const int64_t size = matrices.size(1) * matrices.size(2);
  const int64_t pieces = (size + kPiece - 1) / kPiece;
  std::vector<double> sums(matrices.size(0) * pieces);
  with_element_type(matrices, [&]<typename T>(T) {
    const T* data = matrices.const_data_ptr<T>();
    for_each_item(std::ssize(sums), std::min(size, kPiece), [&](int64_t item) {
      const int64_t begin = item % pieces * kPiece;
      const T* piece = data + (item / pieces * size) + begin;
      sums[item] = dot(piece, piece, std::min(kPiece, size - begin));
    });
    for (int64_t matrix = 0; matrix < matrices.size(0); ++matrix) {
      const double* first = &sums[matrix * pieces];
      sums[matrix] = static_cast<T>(std::accumulate(first, first + pieces, 0.0));
    }
  });
  sums.resize(matrices.size(0));
  return sums;
}

// result = xᵀx·v for one m×n matrix, with `image` as its memory.
template <typename T>
void apply_gram(const T* x, int64_t m, int64_t n, bool by_rows, const T* v, double* result,
                T* image) {
  if (by_rows) {
    std::fill_n(result, n, 0);
    for (const T* row = x; row < x + (m * n); row += n) {
      add_scaled(result, dot(row, v, n), row, n);
    }
  } else {
    std::fill_n(image, m, 0);
    for (int64_t j = 0; j < n; ++j) {
      add_scaled(image, v[j], x + (j * m), m);
    }
    for (int64_t j = 0; j < n; ++j) {
      result[j] = long_dot(x + (j * m), image, m);
    }
  }
}

} // namespace

BatchLimits DenseBackend::limits() const {
  // Above the first size, products outweigh the cost of calling them. A piece stays in the cache.
  return {.largest_joined = 8192, .piece = 24576, .is_queued = false};
}

at::Tensor DenseBackend::arrange(const at::Tensor& matrices, const at::Tensor& like) {
  const int64_t rows = like.size(1);
  const int64_t columns = like.size(2);
  const bool by_columns = like.stride(1) < like.stride(2);
  const std::array strides{rows * columns, by_columns ? 1 : columns, by_columns ? rows : 1};
  bool fits = !matrices.is_neg();
  for (int64_t d = 0; d < 3; ++d) {
    fits = fits && (like.size(d) == 1 || matrices.stride(d) == strides[d]);
  }
  return fits ? matrices : scratch_.take(like.sizes(), strides, like.scalar_type()).copy_(matrices);
}

at::Tensor DenseBackend::empty(const at::Tensor& like, int64_t rows, int64_t columns) {
  return scratch_.take({like.size(0), rows, columns}, {rows * columns, columns, 1},
                       like.scalar_type());
}

void DenseBackend::multiply(const at::Tensor& out, const Term& base,
                            c10::ArrayRef<Product> products, Symmetry symmetry) {
  double keep = start_from(out, base);
  bool is_half_done = false;
  for (const Product& product : products) {
    is_half_done |=
        add_dense_product(out, std::exchange(keep, 1), product, symmetry != Symmetry::None);
  }
  if (is_half_done) {
    with_element_type(out, [&]<typename T>(T) {
      mirror_lower_triangle(out.data_ptr<T>(), out.size(0), out.size(1), static_cast<T>(symmetry));
    });
  }
}

at::Tensor DenseBackend::adjoint(const at::Tensor& square) {
  at::Tensor out = Backend::empty_like(square);
  with_element_type(out, [&]<typename T>(T) {
    const int64_t side = out.size(1);
    const int64_t bands = (side + kBand - 1) / kBand;
    T* result = out.data_ptr<T>();
    const T* source = square.const_data_ptr<T>();
    for_each_item(out.size(0) * bands, kBand * side, [&](int64_t item) {
      const int64_t start = item / bands * side * side;
      const int64_t top = item % bands * kBand;
      transpose(result + start + (top * side), side, source + start + top, side, side,
                std::min(kBand, side - top));
    });
  });
  return out;
}

void DenseBackend::set_exact_diagonal(const at::Tensor& gram, const at::Tensor& x) {
  with_element_type(x, [&]<typename T>(T) {
    const int64_t m = x.size(1);
    const int64_t n = x.size(2);
    const bool by_rows = is_stored_by_rows(x);
    constexpr int64_t kColumns = 128;
    const int64_t bands = (n + kColumns - 1) / kColumns;
    const T* data = x.const_data_ptr<T>();
    T* grams = gram.data_ptr<T>();
    for_each_item(x.size(0) * bands, m * std::min(n, kColumns), [&](int64_t item) {
      const T* matrix = data + (item / bands * m * n);
      const int64_t first = item % bands * kColumns;
      const int64_t width = std::min(kColumns, n - first);
      std::array<double, kColumns> sums{};
      for (int64_t i = 0; by_rows && i < m; ++i) {
        add_products(sums.data(), matrix + (i * n) + first, matrix + (i * n) + first, width);
      }
      for (int64_t j = first; j < first + width; ++j) {
        const double sum =
            by_rows ? sums[j - first] : long_dot(matrix + (j * m), matrix + (j * m), m);
        grams[(item / bands * n * n) + (j * (n + 1))] = static_cast<T>(sum - 1);
      }
    });
  });
}

void DenseBackend::zero_if_below(const at::Tensor& matrices, double share,
                                 const at::Tensor& yardstick) {
  const std::vector<double> squares = squared_norms(matrices);
  const std::vector<double> limits = squared_norms(yardstick);
  for (int64_t matrix = 0; matrix < matrices.size(0); ++matrix) {
    if (squares[matrix] <= share * share * limits[matrix]) {
      matrices[matrix].zero_();
    }
  }
}

Measurement DenseBackend::frobenius_norm(const at::Tensor& matrices) {
  const std::vector<double> squares = squared_norms(matrices);
  return Measurement(std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0, worse)));
}

Measurement DenseBackend::norm_bound(const at::Tensor& hermitian) {
  const int64_t side = hermitian.size(1);
  std::vector<double> bounds = squared_norms(hermitian);
  with_element_type(hermitian, [&]<typename T>(T) {
    const T* data = hermitian.const_data_ptr<T>();
    // Column sums equal row sums here, and need no sum across a vector.
    std::vector<T> sums(hermitian.size(0) * side);
    for_each_item(hermitian.size(0), side * side, [&](int64_t item) {
      const T* matrix = data + (item * side * side);
      T* columns = sums.data() + (item * side);
      for (int64_t i = 0; i < side; ++i) {
#pragma omp simd
        for (int64_t j = 0; j < side; ++j) {
          columns[j] += std::abs(matrix[(i * side) + j]);
        }
      }
      bounds[item] =
          std::min<double>(std::sqrt(bounds[item]), *std::max_element(columns, columns + side));
    });
  });
  return Measurement(std::accumulate(bounds.begin(), bounds.end(), 0.0, worse));
}

Measurement DenseBackend::probe_drift(const at::Tensor& x) {
  return probe_scaled_drift(x, {});
}

// The factors go on the probe and on its result, which saves a scaled copy of `x`.
Measurement DenseBackend::probe_scaled_drift(const at::Tensor& x, const at::Tensor& factors) {
  return with_element_type(x, [&]<typename T>(T) {
    const int64_t m = x.size(1);
    const int64_t n = x.size(2);
    const bool by_rows = is_stored_by_rows(x);
    std::vector<T> v(n);
    for (int64_t j = 0; j < n; ++j) {
      v[j] = static_cast<T>(probe_entry(j));
    }
    std::vector<T> scaled(n);
    std::vector<double> result(n);
    std::vector<T> image(by_rows ? 0 : m);
    const T* data = x.const_data_ptr<T>();
    const T* all = factors.defined() ? factors.const_data_ptr<T>() : nullptr;
    double worst = 0;
    vectorized([&, count = x.size(0)] {
      for (int64_t k = 0; k < count; ++k) {
        const auto factor = [&](int64_t j) { return all != nullptr ? all[(k * n) + j] : T{1}; };
        for (int64_t j = 0; j < n; ++j) {
          scaled[j] = factor(j) * v[j];
        }
        apply_gram(data + (k * m * n), m, n, by_rows, scaled.data(), result.data(), image.data());
        for (int64_t j = 0; j < n; ++j) {
          worst = worse(worst, std::abs((factor(j) * result[j]) - v[j]));
        }
      }
    });
    return Measurement(worst);
  });
}

} // namespace liestack::detail
