#pragma once

#include "liestack/nn/columns.h"
#include "train/data/rows.h"

namespace liestack::detail {

/// Some rows, and what a look at every selected value has found.
struct ColumnSurvey {
  Columns columns;

  /// The rows with each value brought within the `low` and `high` of its column.
  Rows mended;
  int64_t mended_columns = 0;
};

/// It throws, calling the rows `what`, for a value that is not finite, or that is no state if there
/// are `categories`. At most `most_outliers` values at each end of a column count as outliers.
ColumnSurvey survey(const Rows& rows, const Selection& selection, std::string_view what,
                    int64_t most_outliers, int64_t categories = 0);

/// The same for the inputs of a `first` layer. Unless it is `automatic`, none is an outlier.
ColumnSurvey survey_inputs(const Rows& rows, const Selection& selection, const Dense& first,
                           bool automatic);

} // namespace liestack::detail
