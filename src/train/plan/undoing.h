#pragma once

#include "support/named_tensors.h"

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>

namespace liestack::detail {

/// While its result lives, `model` may change. It then goes back to how it is now.
inline auto undoing(const NamedTensors& model) {
  return c10::make_scope_exit([&model, start = copy_of(model)] {
    restore(model, start);
    at::autocast::clear_cache();
  });
}

} // namespace liestack::detail
