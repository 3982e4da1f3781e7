#pragma once

#include <liestack/nn/stack.h>
#include <liestack/train/options.h>

namespace liestack {

/// Options for `fine_tune` and `train_head`.
struct FineTuneOptions {
  FineTuneOptions(TrainOptions train = {}) : train_(std::move(train)) {}

  /// By default Adam at 2e-3 for 15 epochs, in batches of 256. In a layer with a gain, the gain and
  /// the bias take five times the rate.
  TORCH_ARG(TrainOptions, train);

  /// The share of hidden units dropped in each step.
  TORCH_ARG(double, dropout) = 0;

  /// The same for the inputs.
  TORCH_ARG(double, input_dropout) = 0;

  /// The share of each label's probability that is spread over all classes.
  TORCH_ARG(double, label_smoothing) = 0;

  /// Asks each row to lie this far, in the inputs' units, on the right side of the classifier's
  /// boundary. The distance is estimated from the gradient, which doubles the cost of a step.
  TORCH_ARG(double, margin) = 0;

  /// The share of rows held out at random, and scored after each epoch.
  TORCH_ARG(double, validation_split) = 0;

  /// With false, the stack's weights lose their tags and train freely.
  TORCH_ARG(bool, keep_orthonormal) = true;
};

/// Trains all of a classifier on `labels`, one integer from 0 per row (Algorithm 2, step 2).
History fine_tune(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& labels,
                  const FineTuneOptions& options = {});

/// Trains all of an autoencoder to reconstruct `inputs`: by cross-entropy if it ends in a sigmoid,
/// and otherwise by squared error.
History fine_tune(const Stack& stack, const torch::Tensor& inputs,
                  const FineTuneOptions& options = {});

/// Trains only the head of a classifier, on the fixed codes; by default at 1e-2 for 5 epochs.
/// `input_dropout` and `margin`, which concern the inputs, do not apply.
History train_head(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& labels,
                   const FineTuneOptions& options = {});

} // namespace liestack
