#pragma once

#include <torch/csrc/jit/ir/ir.h>

#include <optional>
#include <vector>

/// Two traces of the same code, side by side.
namespace liestack::detail {

/// A place where a trace uses a constant number.
struct Site {
  torch::jit::Node* node;
  size_t operand;

  /// How many of the trace's `Extent`s are known by then.
  size_t earlier_extents;
};

/// The size of one tensor of a trace along one dimension.
struct Extent {
  torch::jit::Value* tensor;
  int64_t dimension;
};

/// The sites and extents of a trace, in the order of its operations.
struct Layout {
  explicit Layout(const std::shared_ptr<torch::jit::Graph>& graph);

  std::vector<Site> sites;
  std::vector<Extent> extents;
};

/// What another trace has in the places of a `Layout`.
struct Reading {
  struct Number {
    double value;

    /// Any larger number would have done the same.
    bool or_more = false;
  };
  std::vector<Number> numbers;

  /// −1 where the tensor has another number of dimensions.
  std::vector<int64_t> sizes;
};

/// Reads `other` in the layout of `base`, if it has the same operations up to numbers. It may lack
/// a `contiguous` or a slice, which C++ skips where they would do nothing.
std::optional<Reading> align(const std::shared_ptr<torch::jit::Graph>& base,
                             const std::shared_ptr<torch::jit::Graph>& other);

/// Whether `value` is an argument of its graph, or an element of one.
bool is_argument(const torch::jit::Value* value);

/// The number in a constant.
double number_in(const torch::jit::Value* constant);

} // namespace liestack::detail
