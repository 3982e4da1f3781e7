#include "nn/checks.h"

#include <ATen/TracerMode.h>
#include <ATen/ops/aminmax.h>
#include <ATen/ops/stack.h>

#include <cmath>
#include <utility>

namespace liestack::detail {
namespace {

thread_local bool values_are_trusted = false;

} // namespace

TrustedValues::TrustedValues() : was_trusted_(std::exchange(values_are_trusted, true)) {}

TrustedValues::~TrustedValues() {
  values_are_trusted = was_trusted_;
}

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
  if (values_are_trusted || at::tracer::impl::is_dispatch_enabled() || values.numel() == 0) {
    return;
  }
  const auto [lowest, highest] = at::aminmax(values.detach());
  const at::Tensor ends = at::stack({lowest, highest}).to(at::kCPU, at::kDouble);
  const double least = ends.const_data_ptr<double>()[0];
  const double most = ends.const_data_ptr<double>()[1];
  TORCH_CHECK(std::isfinite(least) && std::isfinite(most) && least >= low && most <= high, owner,
              " takes finite values in [", low, ", ", high, "], got ",
              std::isfinite(least) && std::isfinite(most)
                  ? c10::str("[", least, ", ", most, "]: rescale the data")
                  : "NaN or Inf: remove those rows");
}

void check_widths(std::string_view owner, int64_t inputs, int64_t outputs) {
  TORCH_CHECK(inputs > 0 && outputs > 0, owner, " needs positive widths, got ", inputs, " and ",
              outputs);
}

} // namespace liestack::detail
