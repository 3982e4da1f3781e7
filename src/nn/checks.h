#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

namespace liestack::detail {

/// Throws unless `input` is `[..., width]` and of the type of `weight`.
void check_input(std::string_view owner, const at::Tensor& input, int64_t width,
                 const at::Tensor& weight);

/// Throws unless `batch` is a matrix with at least one row. `width` is for the message.
void check_rows(std::string_view owner, const at::Tensor& batch, int64_t width);

/// Both of those.
void check_batch(std::string_view owner, const at::Tensor& batch, int64_t width,
                 const at::Tensor& weight);

/// Throws unless every entry of `values` is finite and within [low, high].
void check_range(std::string_view owner, const at::Tensor& values, double low, double high);

/// Throws unless every entry of `states` is a whole number below `categories`.
void check_states(std::string_view owner, const at::Tensor& states, int64_t categories);

/// Whether those two pass without looking: under `TrustedValues`, and in a trace.
bool values_are_trusted();

/// While it lives, those checks pass on this thread: for batches of data that was checked as a
/// whole. On a device, each check would be a wait.
class TrustedValues {
 public:
  TrustedValues();
  TrustedValues(const TrustedValues&) = delete;
  TrustedValues& operator=(const TrustedValues&) = delete;
  ~TrustedValues();

 private:
  bool was_trusted_;
};

/// Throws unless both widths are positive.
void check_widths(std::string_view owner, int64_t inputs, int64_t outputs);

} // namespace liestack::detail
