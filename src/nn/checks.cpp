#include "nn/checks.h"

#include <ATen/TracerMode.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/aminmax.h>
#include <ATen/ops/stack.h>

#include <cmath>
#include <utility>

namespace liestack::detail {
namespace {

thread_local bool is_trusting = false;

} // namespace

TrustedValues::TrustedValues() : was_trusted_(std::exchange(is_trusting, true)) {}

TrustedValues::~TrustedValues() {
  is_trusting = was_trusted_;
}

// A trace cannot hold a check, and exporting refuses code that reads values.
bool values_are_trusted() {
  return is_trusting || at::tracer::impl::is_dispatch_enabled();
}

void check_input(std::string_view owner, const at::Tensor& input, int64_t width,
                 const at::Tensor& weight) {
  TORCH_CHECK(input.dim() >= 1 && input.size(-1) == width, owner, " takes rows of width ", width,
              ", got shape ", input.sizes());
  TORCH_CHECK(
      input.scalar_type() == weight.scalar_type() ||
          (input.is_floating_point() && at::autocast::is_autocast_enabled(weight.device().type())),
      owner, " holds ", weight.scalar_type(), " weights, got ", input.scalar_type(),
      " input: convert one of them with to()");
}

void check_rows(std::string_view owner, const at::Tensor& batch, int64_t width) {
  TORCH_CHECK(batch.dim() == 2 && batch.size(0) > 0, owner, " takes one or more rows of width ",
              width, ", got shape ", batch.sizes());
}

void check_batch(std::string_view owner, const at::Tensor& batch, int64_t width,
                 const at::Tensor& weight) {
  check_rows(owner, batch, width);
  check_input(owner, batch, width, weight);
}

void check_states(std::string_view owner, const at::Tensor& states, int64_t categories) {
  if (values_are_trusted()) {
    return;
  }
  const at::Tensor values = states.detach().to(at::kDouble);
  const at::Tensor is_wrong = values.ne(values.round().clamp_(0, categories - 1));
  TORCH_CHECK(!is_wrong.any().item<bool>(), owner, " takes whole numbers from 0 to ",
              categories - 1, " as the states of its ", categories, " categories, got ",
              values.cpu().masked_select(is_wrong.cpu())[0].item<double>());
}

void check_range(std::string_view owner, const at::Tensor& values, double low, double high) {
  if (values_are_trusted() || values.numel() == 0) {
    return;
  }
  const auto [lowest, highest] = at::aminmax(values.detach());
  const at::Tensor ends = at::stack({lowest, highest}).to(at::kCPU, at::kDouble);
  const double least = ends.const_data_ptr<double>()[0];
  const double most = ends.const_data_ptr<double>()[1];
  TORCH_CHECK(std::isfinite(least) && std::isfinite(most) && least >= low && most <= high, owner,
              " takes finite values",
              std::isinf(low) && std::isinf(high) ? "" : c10::str(" in [", low, ", ", high, "]"),
              ", got ",
              std::isfinite(least) && std::isfinite(most)
                  ? c10::str("[", least, ", ", most, "]: rescale the data")
                  : "NaN or Inf: remove those rows");
}

void check_widths(std::string_view owner, int64_t inputs, int64_t outputs) {
  TORCH_CHECK(inputs > 0 && outputs > 0, owner, " needs positive widths, got ", inputs, " and ",
              outputs);
}

} // namespace liestack::detail
