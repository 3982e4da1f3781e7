#pragma once

#include "io/export/pattern.h"
#include "io/export/subject.h"

namespace liestack::detail {

/// Throws unless one pattern gives the module's trace on the example's shape, whatever the values.
/// It returns whether the shape of some result depends on them.
bool check_values_stay_in_tensors(Subject& subject);

/// Admits the traces of `shape` with other values than the example's. Values that the module
/// rejects prove nothing.
bool admit_other_values(Pattern& pattern, Subject& subject, const Shape& shape);

} // namespace liestack::detail
