#include "io/export/alignment.h"

#include <torch/csrc/jit/ir/constants.h>

namespace liestack::detail {
namespace {

using torch::jit::Node;
using torch::jit::Value;

bool is_constant(const Value* value) {
  return value->node()->kind() == c10::prim::Constant;
}

bool is_number(const Value* value) {
  return is_constant(value) &&
         (value->type() == c10::IntType::get() || value->type() == c10::FloatType::get());
}

std::vector<Node*> operations_of(const std::shared_ptr<torch::jit::Graph>& graph) {
  std::vector<Node*> operations{graph->param_node()};
  std::ranges::copy_if(graph->nodes(), std::back_inserter(operations),
                       [](const Node* node) { return node->kind() != c10::prim::Constant; });
  operations.push_back(graph->return_node());
  return operations;
}

// Of a tensor that is computed. Parameters never change theirs.
std::vector<int64_t> sizes_of(const Value* value) {
  const auto type = value->type()->cast<c10::TensorType>();
  return type ? type->sizes().concrete_sizes().value_or(std::vector<int64_t>())
              : std::vector<int64_t>();
}

bool same_constant(const Value* ours, const Value* theirs) {
  const c10::IValue a = torch::jit::toIValue(ours).value_or(c10::IValue());
  const c10::IValue b = torch::jit::toIValue(theirs).value_or(c10::IValue());
  if (!a.isTensor() || !b.isTensor()) {
    return a.tagKind() == b.tagKind() && a == b;
  }
  const at::Tensor& x = a.toTensor();
  const at::Tensor& y = b.toTensor();
  return x.is_same(y) || (x.sizes() == y.sizes() && x.dtype() == y.dtype() &&
                          x.allclose(y, 0, 0, /*equal_nan=*/true));
}

class Aligner {
 public:
  bool match(const Node* ours, const Node* theirs) {
    if (ours->kind() != theirs->kind() || ours->inputs().size() != theirs->inputs().size() ||
        ours->outputs().size() != theirs->outputs().size() || !ours->blocks().empty() ||
        (ours->hasAttribute(c10::attr::name) &&
         ours->s(c10::attr::name) != theirs->s(c10::attr::name)) ||
        !std::ranges::equal(ours->inputs(), theirs->inputs(),
                            [&](const Value* a, const Value* b) { return same_operand(a, b); }) ||
        (ours->kind() == c10::aten::slice &&
         number_in(ours->input(1)) != number_in(theirs->input(1)))) {
      return false;
    }
    for (const Value* operand : theirs->inputs()) {
      if (is_number(operand)) {
        reading.numbers.push_back({number_in(operand)});
      }
    }
    for (size_t i = 0; i < ours->outputs().size(); ++i) {
      pair(ours->output(i), theirs->output(i));
    }
    return true;
  }

  bool skip(const Node* ours) {
    const bool slices = ours->kind() == c10::aten::slice;
    if ((!slices && ours->kind() != c10::aten::contiguous) || is_constant(ours->input(0))) {
      return false;
    }
    const Value* whole = counterparts_.at(ours->input(0));
    for (size_t i = 1; i < ours->inputs().size(); ++i) {
      if (is_number(ours->input(i))) {
        const double value = number_in(ours->input(i));
        // The operands of a slice are the tensor, the dimension, the start, the end and the step.
        reading.numbers.push_back(!slices || i == 1 ? Reading::Number{value}
                                  : i == 3 ? Reading::Number{length_sliced(ours, whole), true}
                                           : Reading::Number{i == 2 ? 0.0 : 1.0});
      }
    }
    pair(ours->output(), whole);
    return true;
  }

  Reading reading;

 private:
  static double length_sliced(const Node* slice, const Value* whole) {
    const std::vector<int64_t> sizes = sizes_of(whole);
    const auto dimension = static_cast<int64_t>(number_in(slice->input(1)));
    const auto index =
        static_cast<size_t>(dimension < 0 ? dimension + std::ssize(sizes) : dimension);
    return index < sizes.size() ? static_cast<double>(sizes[index]) : HUGE_VAL;
  }

  bool same_operand(const Value* ours, const Value* theirs) const {
    if (!is_constant(ours)) {
      return counterparts_.at(ours) == theirs;
    }
    return is_constant(theirs) &&
           (is_number(ours) ? ours->type() == theirs->type() : same_constant(ours, theirs));
  }

  void pair(const Value* ours, const Value* theirs) {
    counterparts_[ours] = theirs;
    const size_t rank = sizes_of(ours).size();
    std::vector<int64_t> sizes = sizes_of(theirs);
    if (sizes.size() != rank) {
      sizes.assign(rank, -1);
    }
    reading.sizes.insert(reading.sizes.end(), sizes.begin(), sizes.end());
  }

  std::unordered_map<const Value*, const Value*> counterparts_;
};

} // namespace

bool is_argument(const Value* value) {
  const Node* node = value->node();
  return node->kind() == c10::prim::Param ||
         ((node->kind() == c10::prim::TupleUnpack || node->kind() == c10::prim::ListUnpack) &&
          is_argument(node->input()));
}

double number_in(const Value* constant) {
  const Node* node = constant->node();
  return constant->type() == c10::IntType::get() ? static_cast<double>(node->i(c10::attr::value))
                                                 : node->f(c10::attr::value);
}

Layout::Layout(const std::shared_ptr<torch::jit::Graph>& graph) {
  for (Node* node : operations_of(graph)) {
    for (size_t operand = 0; operand < node->inputs().size(); ++operand) {
      if (is_number(node->input(operand))) {
        sites.push_back({node, operand, extents.size()});
      }
    }
    for (Value* output : node->outputs()) {
      for (int64_t dimension = 0; dimension < std::ssize(sizes_of(output)); ++dimension) {
        extents.push_back({output, dimension});
      }
    }
  }
}

std::optional<Reading> align(const std::shared_ptr<torch::jit::Graph>& base,
                             const std::shared_ptr<torch::jit::Graph>& other) {
  Aligner aligner;
  const std::vector<Node*> theirs = operations_of(other);
  auto next = theirs.begin(); // Both end in a return, which nothing else matches.
  for (const Node* ours : operations_of(base)) {
    if (aligner.match(ours, *next)) {
      ++next;
    } else if (!aligner.skip(ours)) {
      return std::nullopt;
    }
  }
  return aligner.reading;
}

} // namespace liestack::detail
