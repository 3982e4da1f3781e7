#include "stiefel/fused.h"

#include "stiefel/transpose.h"
#include "support/vectorize.h"

#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

namespace liestack::detail::fused {
namespace {

constexpr int64_t kTile = 16;

int64_t matrix_count(const at::Tensor& matrices) {
  return matrices.dim() == 2 ? 1 : matrices.size(0);
}

// Unlike std::max, it keeps a NaN.
double worse(double a, double b) {
  return std::isnan(a) || a > b ? a : b;
}

template <typename T> T dot(const T* a, const T* b, int64_t size) {
  using Vector [[gnu::vector_size(32)]] = T;
  constexpr int64_t kLanes = sizeof(Vector) / sizeof(T);
  const auto add_product = [&](Vector& sum, int64_t i) {
    Vector left;
    Vector right;
    std::memcpy(&left, a + i, sizeof(Vector));
    std::memcpy(&right, b + i, sizeof(Vector));
    sum += left * right;
  };
  // Several running sums, because one would wait for each addition in turn.
  Vector sums[4] = {};
  int64_t i = 0;
  for (; i + (4 * kLanes) <= size; i += 4 * kLanes) {
    for (int64_t k = 0; k < 4; ++k) {
      add_product(sums[k], i + (k * kLanes));
    }
  }
  for (; i + kLanes <= size; i += kLanes) {
    add_product(sums[0], i);
  }
  const Vector lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  T total = 0;
  for (int64_t k = 0; k < kLanes; k += 4) {
    total += (lanes[k] + lanes[k + 1]) + (lanes[k + 2] + lanes[k + 3]);
  }
  for (; i < size; ++i) {
    total += a[i] * b[i];
  }
  return total;
}

// The same for a long sum, whose pieces add up in double precision.
template <typename T> double long_dot(const T* a, const T* b, int64_t size) {
  constexpr int64_t kPiece = 1024;
  double total = 0;
  for (int64_t i = 0; i < size; i += kPiece) {
    total += dot(a + i, b + i, std::min(kPiece, size - i));
  }
  return total;
}

bool is_stored_by_rows(const at::Tensor& x) {
  return x.stride(-2) != 1 && x.size(-1) > 1;
}

template <typename T> void add_scaled(T* out, T weight, const T* in, int64_t size) {
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) {
    out[i] += weight * in[i];
  }
}

// max |xᵀx·v − v| for one m×n matrix.
template <typename T>
double probe_matrix(const T* x, int64_t m, int64_t n, bool by_rows, const T* v) {
  std::vector<double> result(n);
  if (by_rows) {
    for (const T* row = x; row < x + (m * n); row += n) {
      const T image = dot(row, v, n);
#pragma omp simd
      for (int64_t j = 0; j < n; ++j) {
        result[j] += image * row[j];
      }
    }
  } else {
    std::vector<T> image(m);
    for (int64_t j = 0; j < n; ++j) {
      add_scaled(image.data(), v[j], x + (j * m), m);
    }
    for (int64_t j = 0; j < n; ++j) {
      result[j] = long_dot(x + (j * m), image.data(), m);
    }
  }
  double worst = 0;
  for (int64_t j = 0; j < n; ++j) {
    worst = worse(worst, std::abs(result[j] - v[j]));
  }
  return worst;
}

} // namespace

void assign(const at::Tensor& out, std::span<const Term> terms, double identity) {
  with_element_type(out, [&]<typename T>(T) {
    T* result = out.data_ptr<T>();
    c10::SmallVector<std::pair<T, const T*>, 4> sources;
    for (const Term& term : terms) {
      sources.emplace_back(static_cast<T>(term.weight), term.matrix.const_data_ptr<T>());
    }
    for_each_chunk(out.numel(), [&](int64_t begin, int64_t end) {
      const T a = sources[0].first;
      const T* first = sources[0].second;
      const T b = sources.size() > 1 ? sources[1].first : T{0};
      const T* second = sources.size() > 1 ? sources[1].second : first;
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) {
        result[i] = (a * first[i]) + (b * second[i]);
      }
      for (size_t k = 2; k < sources.size(); ++k) {
        add_scaled(result + begin, sources[k].first, sources[k].second + begin, end - begin);
      }
    });
    if (identity != 0) {
      const int64_t side = out.size(-1);
      const int64_t size = out.numel();
      for (int64_t start = 0; start < size; start += side * side) {
        for (int64_t i = 0; i < side; ++i) {
          result[start + (i * (side + 1))] += static_cast<T>(identity);
        }
      }
    }
  });
}

void transpose(const at::Tensor& out, const at::Tensor& square) {
  with_element_type(out, [&]<typename T>(T) {
    const int64_t side = out.size(-1);
    const int64_t bands = (side + kTile - 1) / kTile;
    T* result = out.data_ptr<T>();
    const T* source = square.const_data_ptr<T>();
    for_each_item(matrix_count(out) * bands, kTile * side, [&](int64_t item) {
      const int64_t start = item / bands * side * side;
      const int64_t top = item % bands * kTile;
      transpose_panel(result + start + (top * side), side, source + start + top, side, side,
                      std::min(kTile, side - top));
    });
  });
}

void mirror_lower_triangle(const at::Tensor& square, Symmetry symmetry) {
  with_element_type(square, [&]<typename T>(T) {
    const int64_t side = square.size(-1);
    const int64_t bands = (side + kTile - 1) / kTile;
    const auto sign = static_cast<T>(symmetry);
    T* data = square.data_ptr<T>();
    for_each_item(bands, kTile * side / 2, [&](int64_t item) {
      // Long and short bands alternate, so that threads get equal shares.
      const int64_t top = (item % 2 == 0 ? item / 2 : bands - 1 - (item / 2)) * kTile;
      const int64_t bottom = std::min(side, top + kTile);
      for (int64_t i = top; i < bottom; ++i) {
        for (int64_t j = i + 1; j < bottom; ++j) {
          data[(i * side) + j] = sign * data[(j * side) + i];
        }
      }
      transpose_panel(data + (top * side) + bottom, side, data + (bottom * side) + top, side,
                      side - bottom, bottom - top, sign);
    });
  });
}

void set_squared_lengths_less_one(const at::Tensor& gram, const at::Tensor& x) {
  with_element_type(x, [&]<typename T>(T) {
    constexpr int64_t kBand = 32;
    const int64_t m = x.size(-2);
    const int64_t n = x.size(-1);
    const int64_t bands = (n + kBand - 1) / kBand;
    const bool by_rows = is_stored_by_rows(x);
    const T* data = x.const_data_ptr<T>();
    T* grams = gram.data_ptr<T>();
    for_each_item(matrix_count(x) * bands, m * kBand, [&](int64_t item) {
      const T* matrix = data + (item / bands * m * n);
      const int64_t first = item % bands * kBand;
      const int64_t width = std::min(kBand, n - first);
      std::array<double, kBand> sums{};
      for (int64_t i = 0; by_rows && i < m; ++i) {
        const T* row = matrix + (i * n) + first;
#pragma omp simd
        for (int64_t j = 0; j < width; ++j) {
          sums[j] += row[j] * row[j];
        }
      }
      for (int64_t j = first; j < first + width; ++j) {
        const double sum =
            by_rows ? sums[j - first] : long_dot(matrix + (j * m), matrix + (j * m), m);
        grams[(item / bands * n * n) + (j * (n + 1))] = static_cast<T>(sum - 1);
      }
    });
  });
}

double norm_bound(const at::Tensor& hermitian) {
  return with_element_type(hermitian, [&]<typename T>(T) {
    const int64_t side = hermitian.size(-1);
    const int64_t count = matrix_count(hermitian);
    const T* data = hermitian.const_data_ptr<T>();
    // Column sums equal row sums here, and need no sum across a vector.
    std::vector<T> sums(count * side);
    std::vector<double> bounds(count);
    for_each_item(count, side * side, [&](int64_t item) {
      const T* matrix = data + (item * side * side);
      T* columns = sums.data() + (item * side);
      for (int64_t i = 0; i < side; ++i) {
#pragma omp simd
        for (int64_t j = 0; j < side; ++j) {
          columns[j] += std::abs(matrix[(i * side) + j]);
        }
      }
      const double frobenius = std::sqrt(dot(matrix, matrix, side * side));
      bounds[item] = std::min<double>(frobenius, *std::max_element(columns, columns + side));
    });
    return std::accumulate(bounds.begin(), bounds.end(), 0.0, worse);
  });
}

double squared_norm(const at::Tensor& tensor) {
  return with_element_type(tensor, [&]<typename T>(T) {
    constexpr int64_t kPiece = 4096;
    const T* data = tensor.const_data_ptr<T>();
    const int64_t size = tensor.numel();
    std::vector<T> pieces((size + kPiece - 1) / kPiece);
    for_each_item(std::ssize(pieces), kPiece, [&](int64_t i) {
      const T* piece = data + (i * kPiece);
      pieces[i] = dot(piece, piece, std::min(kPiece, size - (i * kPiece)));
    });
    return static_cast<double>(std::accumulate(pieces.begin(), pieces.end(), T{0}));
  });
}

double probe_drift(const at::Tensor& x) {
  return with_element_type(x, [&]<typename T>(T) {
    const int64_t m = x.size(-2);
    const int64_t n = x.size(-1);
    const int64_t count = matrix_count(x);
    const bool by_rows = is_stored_by_rows(x);
    const T* data = x.const_data_ptr<T>();
    std::vector<T> v(n);
    for (int64_t j = 0; j < n; ++j) {
      const double turns = static_cast<double>(j) * kProbeStride;
      const double fraction = turns - std::floor(turns);
      v[j] = static_cast<T>(fraction < 0.5 ? fraction - 1.5 : fraction);
    }
    std::vector<double> drifts(count);
    for_each_item(count, m * n, [&](int64_t i) {
      drifts[i] = probe_matrix(data + (i * m * n), m, n, by_rows, v.data());
    });
    return std::accumulate(drifts.begin(), drifts.end(), 0.0, worse);
  });
}

} // namespace liestack::detail::fused
