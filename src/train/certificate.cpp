#include "liestack/train/certificate.h"

#include "backend/exact_scope.h"
#include "nn/checks.h"
#include "nn/dense_math.h"
#include "support/float_types.h"
#include "train/radius.h"
#include "train/rows.h"

#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>

namespace liestack {
namespace {

// Measured, since rounding has let the weights drift, and the user may have changed them.
double spectral_norm(const torch::Tensor& weight) {
  return torch::linalg_matrix_norm(weight.to(torch::kCPU, torch::kDouble), 2).item<double>();
}

// How far the layer's own type may move its output, as a share of the lengths that it works on. A
// sum of n products errs by about √n roundings of its terms' sizes, and the outputs' errors add up
// to √n times that. Only a conspiracy of all roundings could exceed it.
double rounding_of(const DenseImpl& layer) {
  const at::ScalarType type = layer.weight.scalar_type();
  const auto longest = static_cast<double>(std::max(layer.inputs(), layer.outputs()));
  return (longest * detail::epsilon(at::toOpMathType(type))) + (4 * detail::epsilon(type));
}

torch::Tensor lengths_of_rows(const torch::Tensor& rows) {
  return rows.norm(2, -1, true);
}

} // namespace

torch::Tensor certified_radius(const Stack& classifier, const torch::Tensor& inputs) {
  detail::check_is_certifiable(classifier, "certified_radius");
  const detail::ExactScope scope;
  Stack exact(StackOptions(classifier->layers(), StackKind::Classifier));
  exact->to(torch::kDouble);
  std::vector<double> norms;
  auto stretch = detail::stretch_apart_from_weights(exact).item<double>();
  for (size_t i = 0; i < exact->depth(); ++i) {
    stretch *= norms.emplace_back(spectral_norm(exact->layers()[i]->weight));
  }
  const DenseImpl& head = *exact->layers().back();
  const torch::Tensor gains = head.gain.defined() ? head.gain : torch::ones_like(head.bias);
  const torch::Tensor head_lengths = head.weight.norm(2, 1) * gains.abs();

  const auto rows = detail::Rows::for_layer(inputs, classifier->layers().front());
  return rows.all([&](const torch::Tensor& raw) {
    detail::check_range("the first layer", raw, -HUGE_VAL, HUGE_VAL);
    torch::Tensor x = raw.to(torch::kDouble);
    // The rounding so far, in the units of `x`, and the same for each unit that the input moves.
    torch::Tensor error = x.new_zeros({x.size(0), 1});
    double error_per_move = 0;
    for (size_t i = 0; const Dense& layer : exact->layers()) {
      const double rounding = rounding_of(*classifier->layers()[i]);
      const double norm = i < norms.size() ? norms[i] : 1;
      if (i > 0 && layer->input_scaling.defined()) {
        error = error / layer->input_scaling[1].abs().min();
      }
      x = detail::features_of(*layer, x);
      const torch::Tensor centred = layer->centre.defined() ? x - layer->centre : x;
      error = norm * (error + rounding * (lengths_of_rows(x) + lengths_of_rows(centred)));
      error_per_move += 2 * rounding;
      x = activate(layer->activation, detail::training_preactivation(*layer, x));
      if (++i <= norms.size()) {
        error = error + rounding * (lengths_of_rows(x) + layer->bias.norm());
      }
    }
    const auto [top, classes] = x.max(1, true);
    const double rounding = rounding_of(*classifier->layers().back());
    const torch::Tensor both_lengths =
        head_lengths.index_select(0, classes.squeeze(1)).unsqueeze(1) + head_lengths;
    const torch::Tensor doubt =
        error * both_lengths + rounding * (top.abs() + x.abs() + 2 * head.bias.abs().max());
    const torch::Tensor reach =
        detail::distances_between_rows(head, classes.squeeze(1)) + error_per_move * both_lengths;
    return ((top - x - doubt) / (stretch * reach))
        .scatter(1, classes, HUGE_VAL)
        .amin(1)
        .nan_to_num(0)
        .clamp_min(0);
  });
}

} // namespace liestack
