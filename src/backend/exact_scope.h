#pragma once

#include <ATen/Context.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>

namespace liestack::detail {

/// Switches off what would record or blur the geometry: autograd, autocast, and float32 products in
/// TF32 or bfloat16.
class ExactScope {
 public:
  ExactScope();
  ExactScope(const ExactScope&) = delete;
  ExactScope& operator=(const ExactScope&) = delete;
  ~ExactScope();

 private:
  bool pauses_onednn_;
  c10::NoGradGuard no_grad_;
  at::AutoDispatchBelowADInplaceOrView no_view_tracking_;
  c10::impl::ExcludeDispatchKeyGuard no_autocast_{c10::autocast_dispatch_keyset};
  at::NoTF32Guard no_tf32_;
};

} // namespace liestack::detail
