#include "nn/closed_form.h"

#include "backend/products.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <torch/csrc/autograd/custom_function.h>

namespace liestack::detail {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct KnownBackward : torch::autograd::Function<KnownBackward> {
  // Autograd looks for inputs in tensors and lists of them, but not in a struct.
  static at::Tensor forward(AutogradContext* context, at::TensorList /*inputs*/,
                            const ClosedForm& formula) {
    variable_list saved;
    std::vector<double> scales;
    for (const OuterProduct& product : formula.products) {
      saved.insert(saved.end(), {product.left, product.right});
      scales.push_back(product.scale);
    }
    for (const KnownGradient& other : formula.others) {
      saved.push_back(other.gradient);
    }
    context->save_for_backward(saved);
    context->saved_data["scales"] = scales;
    return formula.value.clone();
  }

  static variable_list backward(AutogradContext* context, const variable_list& outputs) {
    const variable_list saved = context->get_saved_variables();
    const std::vector<double> scales = context->saved_data["scales"].toDoubleVector();
    const at::Tensor& upstream = outputs[0];
    variable_list gradients(1);
    at::Tensor& sum = gradients[0];
    for (size_t i = 0; i < scales.size() && context->needs_input_grad(0); ++i) {
      const at::Tensor left = (saved[2 * i] * (upstream * scales[i])).t();
      const at::Tensor& right = saved[(2 * i) + 1];
      sum = sum.defined() ? add_product(sum, 1, 1, left, right) : matrix_product(left, right);
    }
    for (size_t i = 2 * scales.size(); i < saved.size(); ++i) {
      gradients.push_back(saved[i] * upstream);
    }
    gradients.emplace_back(); // for the formula
    return gradients;
  }
};

} // namespace

void add_outer_products(const at::Tensor& out, double keep, double factor,
                        const std::vector<OuterProduct>& products) {
  // With so few rows, a pass over `out` costs more than joining the factors does.
  constexpr int64_t kFewRows = 64;
  if (products.size() > 1 && products.front().left.size(0) <= kFewRows) {
    std::vector<at::Tensor> lefts;
    std::vector<at::Tensor> rights;
    for (const auto& [scale, left, right] : products) {
      lefts.push_back(left * scale);
      rights.push_back(right);
    }
    add_product(out, keep, factor, at::cat(lefts).t(), at::cat(rights));
    return;
  }
  for (const auto& [scale, left, right] : products) {
    add_product(out, std::exchange(keep, 1), factor * scale, left.t(), right);
  }
}

at::Tensor ClosedForm::as_loss() const {
  variable_list inputs{weight};
  for (const KnownGradient& other : others) {
    inputs.push_back(other.of);
  }
  return KnownBackward::apply(at::TensorList(inputs), *this);
}

} // namespace liestack::detail
