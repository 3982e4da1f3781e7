#pragma once

#include "io/export/region.h"

namespace liestack::detail {

/// Traces the module at points of a region.
struct Prober {
  Subject& subject;
  const Region& region;

  /// Whether a rehearsal of the example was seen to give the trace of its real run.
  bool can_rehearse = false;

  /// By a real run, or else by a rehearsal if that is possible.
  const Probe& look(const Point& point, bool for_real) const {
    static const Probe unchecked;
    const Shape shape = region.shape_at(point);
    if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
      return unchecked;
    }
    return for_real ? subject.probe(shape) : can_rehearse ? subject.rehearse(shape) : unchecked;
  }

  /// In the cheapest way. Without rehearsals, `point` must be known to be affordable.
  const Probe& look(const Point& point) const { return look(point, !can_rehearse); }

  const Probe& example() const { return subject.probe(region.example_shape); }
};

} // namespace liestack::detail
