#include "nn/lipschitz/certifier.h"

#include "nn/checks.h"
#include "nn/dense_math.h"
#include "nn/lipschitz/operator_norm.h"
#include "nn/lipschitz/radius.h"
#include "nn/sparse/sparse_product.h"

#include <ATen/TensorOperators.h>

namespace liestack::detail {
namespace {

// An upper bound on ‖w_y − w_j‖ for each entry y of `classes` and each class j.
torch::Tensor distances_from(const torch::Tensor& rows, const torch::Tensor& classes,
                             const torch::Tensor& both_lengths) {
  constexpr double kTrustedDigits = 1e9;
  const torch::Tensor squares = squared_distances(rows, classes);
  const torch::Tensor slack = own_error(rows.size(1)) * both_lengths.square();
  const torch::Tensor distances = (squares + slack).sqrt_();
  const torch::Tensor has_twin = squares.lt(kTrustedDigits * slack)
                                     .scatter_(1, classes.unsqueeze(1), false)
                                     .any(1)
                                     .nonzero()
                                     .flatten();
  constexpr int64_t kByDifferences = 2;
  return distances.index_copy_(0, has_twin,
                               torch::cdist(rows.index_select(0, classes.index_select(0, has_twin)),
                                            rows, 2, kByDifferences) *
                                   (1 + own_error(rows.size(1))));
}

// The largest r at which no logit's lead can be used up, by the move or by rounding.
torch::Tensor radii_under(const Certifier::Head& head, Enclosure& x) {
  const torch::Tensor head_rows = head.weight * head.gains.unsqueeze(1);
  const torch::Tensor logits = torch::linear(x.values, head_rows, head.bias);
  const auto [top, classes] = logits.max(1, true);
  const auto of_both = [&, &classes = classes](const torch::Tensor& each) {
    return each.index_select(0, classes.squeeze(1)).unsqueeze(1) + each;
  };
  const double underflows = x.underflow_of_sum(head_rows.size(1));
  const torch::Tensor lengths = head_rows.norm(2, 1) + underflows;
  const torch::Tensor both_lengths = of_both(lengths);
  const torch::Tensor distances =
      distances_from(head_rows, classes.squeeze(1), both_lengths) + underflows;

  Bound size = x.size();
  size.at_row += head.at_zero;
  const double share = x.error_of_sum(head_rows.size(1));
  const auto longest = lengths.max().maximum(head.weight.norm(2, 1).max()).item<double>();
  x.keep_finite((size * longest + head.bias.abs().max()) * (1 + share));

  const torch::Tensor doubt =
      distances * x.error.at_row + share * size.at_row * both_lengths +
      of_both(share * head.bias.abs() + underflows * (1 + head.gains.abs()));
  const torch::Tensor reach =
      distances * (x.stretch + x.error.per_move) + share * size.per_move * both_lengths;
  const torch::Tensor radii = ((top - logits - doubt) / reach).scatter(1, classes, HUGE_VAL);
  return radii.amin(1).minimum(x.limit.squeeze(1)).nan_to_num(0).clamp_min(0);
}

} // namespace

at::Tensor Certifier::radii(const at::Tensor& rows) const {
  check_range("the first layer", rows, -HUGE_VAL, HUGE_VAL);
  Enclosure x(rows, input_scaling, rounding);
  for (const auto& step : steps) {
    step(x);
  }
  return radii_under(head, x);
}

Certifier certifier_of(const Stack& classifier) {
  Stack exact(StackOptions(classifier->layers(), StackKind::Classifier));
  exact->to(torch::kDouble);
  const Dense& first = exact->layers().front();
  Certifier certifier{
      Arithmetic(classifier->layers().front()->weight.scalar_type()), first->input_scaling, {}, {}};
  for (const Dense& layer : exact->layers()) {
    const bool is_first = &layer == &first;
    if (!is_first && layer->input_scaling.defined()) {
      certifier.steps.emplace_back([layer](Enclosure& x) { x.scale(layer->input_scaling); });
    }
    if (layer->centre.defined()) {
      certifier.steps.emplace_back([layer](Enclosure& x) { x.subtract(layer->centre); });
    }
    const double at_zero = is_first ? 2 * terms_at_zero(*layer).norm().item<double>() : 0;
    if (&layer == &exact->layers().back()) {
      certifier.head = {layer->weight,
                        layer->gain.defined() ? layer->gain : torch::ones_like(layer->bias),
                        layer->bias, at_zero};
      break;
    }
    // Measured, since rounding has let the weights drift, and the user may have changed them.
    const auto norm = spectral_bound(layer->weight.cpu()).item<double>();
    const ProductBounds bounds{norm, layer->weight.size(1), norm, layer->bias.norm().item<double>(),
                               at_zero};
    certifier.steps.emplace_back([layer, bounds](Enclosure& x) {
      x.multiply(torch::linear(x.values, layer->weight, layer->bias), bounds);
      x.activate(activate(layer->activation, x.values),
                 layer->activation == Activation::Sigmoid ? 0.25 : 1,
                 !is_bounded(layer->activation));
    });
  }
  return certifier;
}

} // namespace liestack::detail
