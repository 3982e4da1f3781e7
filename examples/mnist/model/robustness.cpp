#include "model/robustness.h"

#include <ATen/TensorOperators.h>
#include <liestack/train/evaluate.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>
#include <numbers>

namespace mnist {
namespace {

at::Tensor lead_of(const at::Tensor& classes, const at::Tensor& logits) {
  return logits.gather(1, classes) - logits.scatter(1, classes, -HUGE_VAL).amax(1, true);
}

at::Tensor unit_rows(const at::Tensor& rows) {
  return rows / rows.norm(2, 1, true).clamp_min(1e-30);
}

// After Rony et al. 2019: the move turns down the gradient of the lead, and it shrinks while it
// changes the class and grows while it does not.
at::Tensor search(const liestack::Stack& classifier, const at::Tensor& images) {
  constexpr int kSteps = 150;
  const at::AutoGradMode enable_grad(true);
  const at::Tensor classes = classifier->forward(images).argmax(1, true);
  at::Tensor direction = at::zeros_like(images);
  at::Tensor length = images.new_ones({images.size(0), 1});
  at::Tensor nearest = at::full_like(length, HUGE_VAL);
  for (int step = 0; step < kSteps; ++step) {
    const at::Tensor moved = images.addcmul(direction, length).requires_grad_();
    const at::Tensor lead = lead_of(classes, classifier->forward(moved));
    const at::Tensor has_changed = lead.lt(0);
    nearest = at::where(has_changed, nearest.minimum(length), nearest);
    const double pace = std::pow(0.01, static_cast<double>(step) / kSteps);
    direction =
        unit_rows(direction - pace * unit_rows(torch::autograd::grad({lead.sum()}, {moved})[0]));
    length = length * at::where(has_changed, -0.2 * pace, 0.2 * pace).exp();
  }
  return nearest.squeeze(1);
}

} // namespace

at::Tensor searched_distances(const liestack::Stack& classifier, const at::Tensor& images) {
  return liestack::map_rows(images,
                            [&](const at::Tensor& rows) { return search(classifier, rows); });
}

at::Tensor radii_by_lead(const liestack::Stack& classifier, const at::Tensor& images) {
  double stretch = std::numbers::sqrt2;
  for (const liestack::Dense& layer : classifier->layers()) {
    stretch *= at::linalg_matrix_norm(layer->weight.to(at::kCPU, at::kDouble), 2).item<double>();
    if (layer->input_scaling.defined()) {
      stretch /= layer->input_scaling[1].min().item<double>();
    }
  }
  const at::Tensor logits = liestack::predict(classifier, images);
  return lead_of(logits.argmax(1, true), logits).squeeze(1) / stretch;
}

at::Tensor where_right(const liestack::Stack& classifier, const Split& split,
                       const at::Tensor& distances) {
  return distances.where(liestack::predict(classifier, split.images).argmax(1).eq(split.labels),
                         -1);
}

double share_beyond(const at::Tensor& distances, double radius) {
  return distances.ge(radius).cpu().to(at::kDouble).mean().item<double>();
}

} // namespace mnist
