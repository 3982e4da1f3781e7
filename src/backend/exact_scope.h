#pragma once

#include <ATen/Context.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>

namespace liestack::detail {

/// Switches off what rounds more coarsely than a tensor's type: autocast, and float32 products in
/// TF32 or bfloat16.
class FullPrecision {
 public:
  FullPrecision();
  FullPrecision(const FullPrecision&) = delete;
  FullPrecision& operator=(const FullPrecision&) = delete;
  ~FullPrecision();

 private:
  bool pauses_onednn_;
  c10::impl::ExcludeDispatchKeyGuard no_autocast_{c10::autocast_dispatch_keyset};
  at::NoTF32Guard no_tf32_;
};

/// Switches off what would blur or record the geometry: all that, and autograd.
class ExactScope {
  FullPrecision full_precision_;
  c10::NoGradGuard no_grad_;
  at::AutoDispatchBelowADInplaceOrView no_view_tracking_;
};

} // namespace liestack::detail
