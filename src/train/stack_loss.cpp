#include "train/stack_loss.h"

#include "nn/dense_math.h"
#include "train/margin.h"
#include "train/radius.h"

#include <ATen/TensorOperators.h>

#include <cmath>

namespace liestack::detail {
namespace {

at::Tensor augmented(const Augment& augment, const at::Tensor& rows, const Noise& noise) {
  if (!augment) {
    return rows;
  }
  // A copy, since an autoencoder's targets are these very rows.
  const at::Tensor changed = augment(rows.clone(), noise.fork(-2));
  TORCH_CHECK(changed.sizes() == rows.sizes(), "augment must return the shape that it is given, ",
              rows.sizes(), ", got ", changed.sizes());
  // Elsewhere the check would wait for the device, and the loss shows it later.
  TORCH_CHECK(!changed.is_cpu() || std::isfinite(changed.sum(at::kDouble).item<double>()),
              "augment returned NaN or Inf");
  return changed.to(rows.options());
}

double dropout_before(const Dense& layer, const StackLoss& loss) {
  constexpr int64_t kNarrowestWithSpareUnits = 32;
  return std::max(loss.options.dropout(),
                  layer->inputs() >= kNarrowestWithSpareUnits ? loss.least_dropout : 0);
}

// The last layer's pre-activation, with dropout if there is `noise`.
at::Tensor output_for(const StackLoss& loss, at::Tensor x, const Noise* noise = nullptr) {
  for (int64_t i = 0; const Dense& layer : loss.layers) {
    const bool first = layer.get() == loss.stack->layers().front().get();
    const double rate = first ? loss.options.input_dropout() : dropout_before(layer, loss);
    x = features_of(*layer, x);
    if (noise != nullptr && first && loss.jitter.defined()) {
      x = x.addcmul(noise->fork(-1).normal_like(x), loss.jitter);
    }
    // A layer that inverts an activation would turn a dropped unit into a saturated one.
    if (noise != nullptr && rate > 0 && layer->input_activation == Activation::Identity) {
      x = x * noise->fork(i).dropout_mask_like(x, rate);
    }
    x = training_preactivation(*layer, x);
    x = ++i == std::ssize(loss.layers) ? x : output_of(*layer, x);
  }
  return x;
}

at::Tensor loss_of_each_row(const StackLoss& loss, const at::Tensor& output,
                            const at::Tensor& targets) {
  const FineTuneOptions& options = loss.options;
  const at::Tensor each = loss.supervision.losses(
      options.radius() > 0
          ? radius_logits(loss.stack, output, targets, options.radius(), options.radius_softness())
          : output,
      targets, options.label_smoothing());
  const double decay = options.head_decay();
  return decay > 0 ? each + loss.layers.back()->weight.square().sum() * (decay / 2) : each;
}

template <typename OfEachRow> PieceLoss weighted_mean(const StackLoss& loss, OfEachRow of_each) {
  return [&loss, of_each](const at::Tensor& indices, const at::Tensor& shares) {
    const at::Tensor x = loss.rows.batch(indices);
    const at::Tensor each =
        of_each(output_for(loss, x), loss.supervision.targets(indices, x)).to(at::kDouble);
    const at::Tensor exact = shares.to(at::kDouble);
    return each.dot(exact) / exact.sum();
  };
}

} // namespace

at::Tensor StackLoss::of_batch(const at::Tensor& indices, const Noise& noise) const {
  const at::Tensor given = rows.batch(indices);
  const at::Tensor targets = supervision.targets(indices, given);
  const at::Tensor x = augmented(augment, given, noise).detach().requires_grad_(margin > 0);
  const at::Tensor output = output_for(*this, x, &noise);
  const at::Tensor shifted = margin > 0 ? with_margin(output, x, targets, margin) : output;
  return loss_of_each_row(*this, shifted, targets).mean();
}

PieceLoss StackLoss::in_pieces() const {
  return weighted_mean(*this, std::bind_front(loss_of_each_row, std::cref(*this)));
}

PieceLoss StackLoss::errors_in_pieces() const {
  return options.radius() > 0
             ? in_pieces()
             : weighted_mean(*this, std::bind_front(&Supervision::errors, &supervision));
}

double StackLoss::score(const Selection& held) const {
  const PieceLoss scores =
      weighted_mean(*this, std::bind_front(&Supervision::even_scores, &supervision));
  // Without the sum's rounding, so that equal accuracies tie.
  const auto mean = sum_over_pieces(rows, held, scores).item<double>();
  return stack->kind() == StackKind::Classifier ? std::round(mean * 1e12) / 1e12 : mean;
}

} // namespace liestack::detail
