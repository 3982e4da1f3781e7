#include "nn/rbm/kernels.h"

#include "backend/cpu/vectorize.h"
#include "nn/rbm/fused_sigmoid.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/zeros_like.h>

namespace liestack::detail {
namespace {

bool are_plain_alike(const at::Tensor& rows, const at::Tensor& other) {
  return rows.dim() == 2 && is_plain(rows) && rows.is_contiguous() && is_plain(other) &&
         other.is_contiguous() && other.dtype() == rows.dtype();
}

template <typename T>
void softmax_of_row(T* row, const T* bias, int64_t sites, int64_t categories, const T* uniform,
                    T* sample) {
  for (int64_t start = 0; start < sites * categories; start += categories) {
    T* site = row + start;
    T largest = -INFINITY;
#pragma omp simd reduction(max : largest)
    for (int64_t k = 0; k < categories; ++k) {
      site[k] += bias[start + k];
      largest = site[k] > largest ? site[k] : largest;
    }
#pragma omp simd
    for (int64_t k = 0; k < categories; ++k) {
      site[k] -= largest;
    }
  }
#pragma omp simd
  for (int64_t j = 0; j < sites * categories; ++j) {
    row[j] = exponential(row[j]);
  }
  for (int64_t i = 0; i < sites; ++i) {
    T* site = row + (i * categories);
    T total = 0;
    for (int64_t k = 0; k < categories; ++k) {
      total += site[k];
    }
    if (uniform != nullptr) {
      const T drawn = uniform[i] * total;
      int64_t state = 0;
      T below = 0;
      for (int64_t k = 0; k + 1 < categories; ++k) {
        below += site[k];
        state += below <= drawn ? 1 : 0;
      }
      sample[(i * categories) + state] = 1;
    }
    const T share = 1 / total;
#pragma omp simd
    for (int64_t k = 0; k < categories; ++k) {
      site[k] *= share;
    }
  }
}

// softplus(t) = max(t, 0) + log(1 + e^−|t|). The ratios of those sums lie within [½, 2], so many of
// them can share one logarithm.
template <typename T> double softplus_gain_of_row(const T* row, int64_t size, T from, T to) {
  constexpr int64_t kRatios = 96;
  double gain = 0;
  for (int64_t begin = 0; begin < size; begin += kRatios) {
    const int64_t end = std::min(size, begin + kRatios);
    T positive = 0;
    T ratio = 1;
#pragma omp simd reduction(+ : positive) reduction(* : ratio)
    for (int64_t j = begin; j < end; ++j) {
      const T size_of_entry = std::abs(row[j]);
      positive += row[j] + size_of_entry;
      ratio *= (1 + exponential(-to * size_of_entry)) / (1 + exponential(-from * size_of_entry));
    }
    gain += (static_cast<double>(to - from) * positive / 2) + std::log(ratio);
  }
  return gain;
}

} // namespace

void add_and_sigmoid(const at::Tensor& input, const at::Tensor& bias) {
  if (!are_plain_alike(input, bias)) {
    input.add_(bias).sigmoid_();
    return;
  }
  with_element_type(input, [&]<typename T>(T) {
    const int64_t width = input.size(1);
    T* data = input.data_ptr<T>();
    const T* biases = bias.const_data_ptr<T>();
    for_each_item(input.size(0), width, [=](int64_t i) {
      T* row = data + (i * width);
#pragma omp simd
      for (int64_t j = 0; j < width; ++j) {
        row[j] = sigmoid(row[j] + biases[j]);
      }
    });
  });
}

at::Tensor softmax_and_sample(const at::Tensor& input, const at::Tensor& bias, int64_t categories,
                              const at::Tensor& uniform) {
  if (!are_plain_alike(input, bias)) {
    const at::Tensor sites = input.add_(bias).unflatten(-1, {-1, categories});
    sites.copy_(sites.softmax(-1));
    if (!uniform.defined()) {
      return input;
    }
    const at::Tensor states = sites.slice(-1, 0, -1)
                                  .cumsum(-1, uniform.scalar_type())
                                  .le(uniform.unsqueeze(-1))
                                  .sum(-1, true);
    return states.eq(at::arange(categories, states.options())).flatten(-2).to(input.dtype());
  }
  at::Tensor sample = uniform.defined() ? at::zeros_like(input) : input;
  with_element_type(input, [&]<typename T>(T) {
    const int64_t width = input.size(1);
    const int64_t sites = width / categories;
    T* data = input.data_ptr<T>();
    T* samples = sample.data_ptr<T>();
    const T* biases = bias.const_data_ptr<T>();
    const T* numbers = uniform.defined() ? uniform.const_data_ptr<T>() : nullptr;
    for_each_item(input.size(0), 4 * width, [=](int64_t i) {
      softmax_of_row(data + (i * width), biases, sites, categories,
                     numbers != nullptr ? numbers + (i * sites) : nullptr, samples + (i * width));
    });
  });
  return sample;
}

at::Tensor softplus_gain(const at::Tensor& input, const at::Tensor& from, const at::Tensor& to) {
  if (!are_plain_alike(input, input)) {
    const auto under = [&](const at::Tensor& factors) {
      return at::softplus(input.mul(factors.unsqueeze(1)), 1, 40);
    };
    return under(to).sub_(under(from)).sum(1);
  }
  at::Tensor gains = input.new_empty({input.size(0)});
  with_element_type(input, [&]<typename T>(T) {
    const int64_t width = input.size(1);
    const T* data = input.const_data_ptr<T>();
    const auto firsts = from.accessor<const T, 1>();
    const auto seconds = to.accessor<const T, 1>();
    T* result = gains.data_ptr<T>();
    for_each_item(input.size(0), 2 * width, [=](int64_t i) {
      result[i] = softplus_gain_of_row<T>(data + (i * width), width, firsts[i], seconds[i]);
    });
  });
  return gains;
}

std::pair<at::Tensor, at::Tensor> mean_change(const at::Tensor& now, const at::Tensor& before) {
  const int64_t rows = now.size(0);
  const int64_t width = now.size(1);
  if (!are_plain_alike(now, before)) {
    const at::Tensor change = now.sub(before);
    return {change.mean(0), change.square().mean(0).sum()};
  }
  const at::Tensor sums = now.new_zeros({2, width});
  with_element_type(now, [&]<typename T>(T) {
    constexpr int64_t kBand = 1024;
    const T* first = now.const_data_ptr<T>();
    const T* second = before.const_data_ptr<T>();
    T* changes = sums.data_ptr<T>();
    T* squares = changes + width;
    for_each_item((width + kBand - 1) / kBand, rows * kBand, [=](int64_t band) {
      const int64_t end = std::min(width, (band + 1) * kBand);
      for (int64_t start = 0; start < rows * width; start += width) {
#pragma omp simd
        for (int64_t j = band * kBand; j < end; ++j) {
          const T change = first[start + j] - second[start + j];
          changes[j] += change;
          squares[j] += change * change;
        }
      }
      for (int64_t j = band * kBand; j < end; ++j) {
        changes[j] /= static_cast<T>(rows);
        squares[j] /= static_cast<T>(rows);
      }
    });
  });
  return {sums[0], sums[1].sum()};
}

} // namespace liestack::detail
