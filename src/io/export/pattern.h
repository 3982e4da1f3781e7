#pragma once

#include "io/export/alignment.h"
#include "io/export/size_formula.h"

#include <map>
#include <set>

namespace liestack::detail {

/// A formula's ⌊(change + offset) / divisor⌋, of the change of a size from that in some trace.
struct Rounding {
  int64_t offset, divisor;

  friend auto operator<=>(const Rounding&, const Rounding&) = default;
};

/// One graph that stands for many traces: where their numbers differ, it has a formula in sizes.
class Pattern {
 public:
  using Graph = std::shared_ptr<torch::jit::Graph>;

  explicit Pattern(const Graph& first);

  /// Whether the pattern, as it is, gives `trace`, which may be null.
  [[nodiscard]] bool predicts(const Graph& trace) const;

  /// Changes the formulas so that it also gives `trace`. If none will, it stays as it was.
  bool admit(const Graph& trace);

  /// Whether the formulas give the traces' real numbers as closely as float64 tensors need.
  [[nodiscard]] bool suits_float64() const;

  /// The roundings of the sizes that differ between the traces `home` and `away`, from `home`.
  [[nodiscard]] std::set<Rounding> roundings(const Graph& home, const Graph& away) const;

  /// The graph, with operations that compute the formulas. It uses the pattern up.
  Graph into_graph() &&;

 private:
  [[nodiscard]] bool site_gives(size_t site, const Reading& reading) const;
  bool refit(size_t site);
  bool add(const Graph& trace);

  Graph base_;
  Layout layout_;
  std::vector<Graph> traces_;
  std::vector<Reading> readings_;
  std::map<size_t, SizeFormula> formulas_;
};

} // namespace liestack::detail
