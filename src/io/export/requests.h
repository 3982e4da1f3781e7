#pragma once

#include "io/export/region.h"

namespace liestack::detail {

/// What the user's `ExportOptions` ask of each entry of a `Shape`.
class Requests {
 public:
  /// Throws if an option names a dimension that the example lacks.
  Requests(const SampleInputs& inputs, const ExportOptions& options);

  [[nodiscard]] const std::vector<bool>& pinned() const { return pinned_; }

  /// `axes`, each with the size up to which it is to be checked as its `most`.
  [[nodiscard]] std::vector<Axis> with_ends(std::vector<Axis> axes) const;

  /// Widens a surveyed `region` to the sizes that the user trusts. Throws if the module was seen to
  /// differ within them.
  void widen_where_trusted(Region& region) const;

 private:
  [[nodiscard]] size_t index_of(const char* option, int64_t input, int64_t dimension) const;
  [[nodiscard]] int64_t trusted_size(const Axis& axis) const;

  const SampleInputs& inputs_;
  std::vector<bool> pinned_;
  std::map<size_t, int64_t> trusted_;
};

} // namespace liestack::detail
