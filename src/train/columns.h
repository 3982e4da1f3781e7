#pragma once

#include "train/rows.h"

namespace liestack::detail {

/// The one pass that looks at every value of the selected rows. It throws, calling them `what`, for
/// one that is not finite, or that is no state if there are `categories`.
Columns survey_columns(const Rows& rows, const Selection& selection, std::string_view what,
                       int64_t categories = 0);

} // namespace liestack::detail
