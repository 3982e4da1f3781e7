#include "backend/products.h"

#include "backend/cpu/dense_product.h"
#include "backend/cpu/vectorize.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/TracerMode.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/linear.h>
#include <torch/csrc/autograd/custom_function.h>

namespace liestack::detail {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Whether the CPU's own product is the faster, and LibTorch need not see it.
bool bypasses_torch(const at::Tensor& left, const at::Tensor& right) {
  const auto fits = [](const at::Tensor& matrix) {
    return matrix.dim() == 2 && matrix.scalar_type() == at::kFloat && is_plain(matrix) &&
           !is_watched(matrix);
  };
  return processor().own_products == OwnProducts::All && fits(left) && fits(right) &&
         left.size(1) == right.size(0) && !at::autocast::is_autocast_enabled(at::kCPU);
}

bool is_recorded(const at::Tensor& left, const at::Tensor& right) {
  return c10::GradMode::is_enabled() && (left.requires_grad() || right.requires_grad());
}

struct RecordedProduct : torch::autograd::Function<RecordedProduct> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& left,
                            const at::Tensor& right) {
    context->save_for_backward({left, right});
    return matrix_product(left, right);
  }

  static variable_list backward(AutogradContext* context, const variable_list& outputs) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor upstream = outputs[0].contiguous();
    // The second in the layout of a transposed weight, so that it needs no copy.
    return {context->needs_input_grad(0) ? of(upstream, saved[1].t()) : at::Tensor(),
            context->needs_input_grad(1) ? of(upstream.t(), saved[0]).t() : at::Tensor()};
  }

  static at::Tensor of(const at::Tensor& left, const at::Tensor& right) {
    return is_recorded(left, right) && bypasses_torch(left, right) ? apply(left, right)
                                                                   : matrix_product(left, right);
  }
};

} // namespace

bool is_watched(const at::Tensor& tensor) {
  return at::tracer::impl::is_dispatch_enabled() || at::isTensorSubclassLike(tensor) ||
         !tensor.has_storage() || tensor._fw_grad(0).defined();
}

at::Tensor add_product(const at::Tensor& out, double keep, double weight, const at::Tensor& left,
                       const at::Tensor& right) {
  if (!bypasses_torch(left, right) || is_recorded(left, right)) {
    return out.addmm_(left, right, keep, weight);
  }
  add_dense_product(out, keep, {weight, left, right});
  return out;
}

at::Tensor matrix_product(const at::Tensor& left, const at::Tensor& right) {
  if (!bypasses_torch(left, right) || is_recorded(left, right)) {
    return left.mm(right);
  }
  return add_product(left.new_empty({left.size(0), right.size(1)}), 0, 1, left, right);
}

at::Tensor training_linear(const at::Tensor& input, const at::Tensor& weight,
                           const at::Tensor& bias) {
  if (!bypasses_torch(input, weight.t())) {
    return at::linear(input, weight, bias);
  }
  const at::Tensor product = RecordedProduct::of(input, weight.t());
  return bias.defined() ? product.add_(bias) : product;
}

} // namespace liestack::detail
