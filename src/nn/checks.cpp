#include "nn/checks.h"

#include "support/vectorize.h"

#include <ATen/TensorOperators.h>
#include <ATen/TracerMode.h>

#include <atomic>
#include <cmath>
#include <limits>

namespace liestack::detail {
namespace {

bool all_within(const at::Tensor& values, double low, double high) {
  if (!is_plain(values)) {
    return (values.isfinite() & values.ge(low) & values.le(high)).all().item<bool>();
  }
  std::atomic<bool> within = true;
  with_element_type(values, [&]<typename T>(T) {
    const T* data = values.const_data_ptr<T>();
    const auto least = static_cast<T>(std::max<double>(low, std::numeric_limits<T>::lowest()));
    const auto most = static_cast<T>(std::min<double>(high, std::numeric_limits<T>::max()));
    for_each_chunk(values.numel(), [&](int64_t begin, int64_t end) {
      int inside = 0;
#pragma omp simd reduction(+ : inside)
      for (int64_t i = begin; i < end; ++i) {
        inside += static_cast<int>(data[i] >= least) & static_cast<int>(data[i] <= most);
      }
      if (inside != end - begin) {
        within = false;
      }
    });
  });
  return within;
}

} // namespace

void check_input(std::string_view owner, const at::Tensor& input, int64_t width,
                 const at::Tensor& weight) {
  TORCH_CHECK(input.dim() >= 1 && input.size(-1) == width, owner, " takes rows of width ", width,
              ", got shape ", input.sizes());
  TORCH_CHECK(input.scalar_type() == weight.scalar_type(), owner, " holds ", weight.scalar_type(),
              " weights, got ", input.scalar_type(), " input: convert one of them with to()");
}

void check_batch(std::string_view owner, const at::Tensor& batch, int64_t width,
                 const at::Tensor& weight) {
  TORCH_CHECK(batch.dim() == 2 && batch.size(0) > 0, owner, " takes one or more rows of width ",
              width, ", got shape ", batch.sizes());
  check_input(owner, batch, width, weight);
}

void check_range(std::string_view owner, const at::Tensor& values, double low, double high) {
  // A trace cannot hold the check, and exporting refuses code that reads values.
  if (at::tracer::impl::is_dispatch_enabled() || all_within(values, low, high)) {
    return;
  }
  const auto least = values.min().item<double>();
  const auto most = values.max().item<double>();
  TORCH_CHECK(false, owner, " takes finite values in [", low, ", ", high, "], got ",
              std::isfinite(least) && std::isfinite(most)
                  ? c10::str("[", least, ", ", most, "]: rescale the data")
                  : "NaN or Inf: remove those rows");
}

void check_widths(std::string_view owner, int64_t inputs, int64_t outputs) {
  TORCH_CHECK(inputs > 0 && outputs > 0, owner, " needs positive widths, got ", inputs, " and ",
              outputs);
}

} // namespace liestack::detail
