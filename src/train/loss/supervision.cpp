#include "train/loss/supervision.h"

#include "nn/dense_math.h"

#include <ATen/OpMathType.h>

namespace liestack::detail {
namespace {

at::Tensor checked_labels(const at::Tensor& labels, int64_t rows, int64_t classes) {
  TORCH_CHECK(labels.sizes() == at::IntArrayRef{rows}, "labels must have shape [", rows,
              "], one per row of inputs, got ", labels.sizes());
  TORCH_CHECK(at::isIntegralType(labels.scalar_type(), /*includeBool=*/true),
              "labels must be integers, got ", labels.scalar_type(),
              ". For real targets, use make_regressor");
  at::Tensor numbers = labels.to(at::kLong);
  const auto least = numbers.min().item<int64_t>();
  const auto most = numbers.max().item<int64_t>();
  TORCH_CHECK(least >= 0 && most < classes, "labels must lie in [0, ", classes - 1, "] for ",
              classes, " classes, got ", least < 0 ? least : most);
  return numbers;
}

at::Tensor checked_targets(const at::Tensor& targets, int64_t rows, int64_t outputs) {
  const bool fits = targets.sizes() == at::IntArrayRef{rows, outputs} ||
                    (outputs == 1 && targets.sizes() == at::IntArrayRef{rows});
  TORCH_CHECK(fits && !targets.is_complex(), "targets must be real and have shape [", rows, ", ",
              outputs, "], a row for each row of inputs, got ", targets.scalar_type(),
              targets.sizes());
  return targets;
}

// A sum over a batch overflows float16.
at::Tensor widened(const at::Tensor& tensor) {
  return tensor.to(at::toOpMathType(tensor.scalar_type()));
}

} // namespace

Supervision::Supervision(Stack stack, const Rows& inputs, const at::Tensor& targets,
                         const at::Tensor& row_weights)
    : stack_(std::move(stack)) {
  if (stack_->kind() == StackKind::Autoencoder) {
    return;
  }
  const bool has_labels = stack_->kind() == StackKind::Classifier;
  TORCH_CHECK(targets.defined(), has_labels ? "labels are" : "targets are", " undefined");
  const bool may_be_idle =
      has_labels && row_weights.defined() && row_weights.sizes() == targets.sizes();
  source_ = (has_labels ? checked_labels : checked_targets)(
      may_be_idle ? targets.masked_fill(row_weights.eq(0).to(targets.device()), 0) : targets,
      inputs.size(), last().outputs());
  const at::TensorOptions options = last().weight.options();
  targets_.emplace(source_.to(inputs.home()), has_labels ? options.dtype(at::kLong) : options);
}

at::Tensor Supervision::targets(const at::Tensor& indices, const at::Tensor& inputs) const {
  const at::Tensor batch = targets_ ? targets_->batch(indices) : inputs.detach();
  return stack_->kind() == StackKind::Classifier ? batch.squeeze(1) : batch;
}

ColumnSurvey Supervision::survey(const Selection& selection, bool mends) {
  TORCH_INTERNAL_ASSERT(targets_.has_value());
  ColumnSurvey found = detail::survey(*targets_, selection, "targets", mends ? 1 : 0);
  targets_ = found.mended;
  return found;
}

at::Tensor Supervision::losses(const at::Tensor& output, const at::Tensor& targets,
                               double label_smoothing) const {
  constexpr auto kEach = at::Reduction::None;
  const at::Tensor wide = widened(output);
  if (stack_->kind() == StackKind::Classifier) {
    return at::cross_entropy_loss(wide, targets, {}, kEach, -1, label_smoothing);
  }
  const at::Tensor scaled = to_scaled(targets, last().output_scaling).to(wide.dtype());
  if (last().activation != Activation::Sigmoid) {
    return at::mse_loss(activate(last().activation, wide), scaled, kEach).sum(1);
  }
  const at::Tensor chances = last().output_scaling.defined() ? scaled.clamp(0, 1) : scaled;
  return at::binary_cross_entropy_with_logits(wide, chances, {}, {}, kEach).sum(1);
}

at::Tensor Supervision::scores(const at::Tensor& output, const at::Tensor& targets) const {
  return stack_->kind() == StackKind::Classifier
             ? output.argmax(1).eq(targets).to(at::kDouble)
             : output_of(last(), output).sub(targets).to(at::kDouble).square_().sum(1);
}

at::Tensor Supervision::even_scores(const at::Tensor& output, const at::Tensor& targets) const {
  if (!last().output_scaling.defined()) {
    return scores(output, targets);
  }
  const at::Tensor units = last().output_scaling[1].to(at::kDouble);
  const at::Tensor errors = output_of(last(), output).sub(targets).to(at::kDouble);
  return errors.div(units).square_().sum(1).mul_(units.square().mean());
}

} // namespace liestack::detail
