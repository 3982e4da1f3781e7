#pragma once

#include "io/export/region.h"

namespace liestack::detail {

/// The forms of input on which the module does what it does on the example's.
struct AcceptedForms {
  /// Types that the floating-point inputs may have, all alike, in place of the example's.
  std::vector<at::ScalarType> other_float_types;

  /// For each input, whether the module was seen to mind its strides.
  std::vector<bool> must_be_contiguous;

  /// The same for its `storage_offset`.
  std::vector<bool> must_have_no_offset;
};

/// Traces the module in each form, near the example and at the far end of `region`.
AcceptedForms find_forms(Subject& subject, const Region& region);

} // namespace liestack::detail
