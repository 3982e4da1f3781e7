#include "nn/closed_form.h"

#include "backend/products.h"

#include <ATen/TensorOperators.h>
#include <torch/csrc/autograd/custom_function.h>

namespace liestack::detail {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Autograd looks for inputs in tensors and lists of them, but not in a struct.
struct Formula {
  const at::Tensor& value;
  const std::vector<OuterProduct>& products;
  const std::vector<KnownGradient>& others;
};

struct ClosedForm : torch::autograd::Function<ClosedForm> {
  static at::Tensor forward(AutogradContext* context, at::TensorList /*inputs*/,
                            const Formula& formula) {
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

at::Tensor with_gradients(const at::Tensor& value, const at::Tensor& weight,
                          const std::vector<OuterProduct>& products,
                          const std::vector<KnownGradient>& others) {
  variable_list inputs{weight};
  for (const KnownGradient& other : others) {
    inputs.push_back(other.of);
  }
  return ClosedForm::apply(at::TensorList(inputs), Formula{value, products, others});
}

} // namespace liestack::detail
