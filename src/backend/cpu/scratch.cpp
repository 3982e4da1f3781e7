#include "backend/cpu/scratch.h"

#include <ATen/ops/empty_strided.h>

#include <algorithm>
#include <utility>

namespace liestack::detail {

at::Tensor Scratch::take(at::IntArrayRef sizes, at::IntArrayRef strides, at::ScalarType type) {
  const auto fits = [&](const at::Tensor& held) {
    return held.use_count() == 1 && held.sizes() == sizes && held.strides() == strides &&
           held.scalar_type() == type && held.storage().use_count() == 1;
  };
  if (const auto idle = std::ranges::find_if(used_, fits); idle != used_.end()) {
    return *idle;
  }
  if (const auto idle = std::ranges::find_if(unused_, fits); idle != unused_.end()) {
    used_.push_back(*idle);
    unused_.erase(idle);
    return used_.back();
  }
  return used_.emplace_back(at::empty_strided(sizes, strides, type));
}

void Scratch::release_unused() {
  unused_ = std::exchange(used_, {});
}

} // namespace liestack::detail
