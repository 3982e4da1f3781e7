#pragma once

#include <liestack/nn/noise.h>
#include <liestack/nn/stack.h>
#include <liestack/train/options.h>

namespace liestack {

/// Returns `rows` with random changes that should not alter their targets, such as shifts of an
/// image. If it draws them from `noise`, the run repeats and resumes exactly.
using Augment = std::function<torch::Tensor(const torch::Tensor& rows, const Noise& noise)>;

/// Options for `fine_tune` and `train_head`.
struct FineTuneOptions {
  FineTuneOptions(TrainOptions train = {}) : train_(std::move(train)) {}

  /// By default Adam, with a rate, a batch and a length that follow the stack and the data. In a
  /// layer with a gain, the gain and the bias take five times the rate.
  TORCH_ARG(TrainOptions, train);

  /// The share of hidden units dropped in each step. By default, a classifier with few rows drops
  /// some.
  TORCH_ARG(std::optional<double>, dropout);

  /// The same for the inputs. By default, a classifier with few and sparse rows drops some.
  TORCH_ARG(std::optional<double>, input_dropout);

  /// Normal noise on each input of a step, as a share of its column's spread. By default, a
  /// classifier or a regressor with few rows gets some.
  TORCH_ARG(std::optional<double>, input_noise);

  /// Applied to each batch of training, as `[rows, inputs]` in the inputs' own units.
  TORCH_ARG(Augment, augment);

  /// The share of each label's probability that is spread over all classes.
  TORCH_ARG(double, label_smoothing) = 0;

  /// Adds ½·head_decay·‖W‖² to the loss, for the weight of the last layer alone.
  TORCH_ARG(double, head_decay) = 0;

  /// Asks each row to lie this far, in the inputs' units, on the right side of the classifier's
  /// boundary. The distance is estimated from the gradient, which doubles the cost of a step.
  TORCH_ARG(double, margin) = 0;

  /// If it is not 0, a classifier learns to give each row a `certified_radius` of this size, in
  /// place of likely logits. It needs a stack that `certified_radius` takes.
  TORCH_ARG(double, radius) = 0;

  /// The share of `radius` over which that loss goes from steep to flat.
  TORCH_ARG(double, radius_softness) = 0.25;

  /// The share of rows held out at random, and scored after each epoch. The stack ends with the
  /// weights of the best epoch. Each class keeps a row to train on.
  TORCH_ARG(double, validation_split) = 0;

  /// With false, the stack's weights lose their tags and train freely.
  TORCH_ARG(bool, keep_orthonormal) = true;
};

/// Trains all of a classifier or a regressor (Algorithm 2, step 2). A classifier's `targets` are
/// labels, one integer from 0 per row. A regressor's are `[rows, outputs]`, or `[rows]` for one.
/// `inputs` are as for `pretrain`.
///
/// Unless `automatic` is off, the stack never ends with a higher training loss than it came with.
/// After an error, it holds the weights from the start of that epoch, or those that its checkpoint
/// resumes with.
History fine_tune(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& targets,
                  const FineTuneOptions& options = {});

/// Trains all of an autoencoder to reconstruct `inputs`: by cross-entropy if it ends in a sigmoid,
/// and otherwise by squared error.
History fine_tune(const Stack& stack, const torch::Tensor& inputs,
                  const FineTuneOptions& options = {});

/// Trains only the head of a classifier or a regressor, on the fixed codes.
/// `augment`, `input_dropout`, `input_noise` and `margin`, which concern the inputs, do not apply.
History train_head(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& targets,
                   const FineTuneOptions& options = {});

} // namespace liestack
