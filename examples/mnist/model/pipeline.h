#pragma once

#include "data/dataset.h"
#include "model/settings.h"

#include <liestack/nn/rbm.h>
#include <liestack/train/fine_tune.h>

/// From settings to trained models.
namespace mnist {

/// What surrounds the calls that train. By default that is nothing.
struct Stages {
  /// The options that "pretraining", "head" or "fine-tuning" start from.
  std::function<liestack::TrainOptions(const std::string& stage)> options = [](const std::string&) {
    return liestack::TrainOptions();
  };

  /// Gets what each call did.
  std::function<void(const liestack::History&)> note = [](const liestack::History&) {};
};

using Layers = std::vector<liestack::AnyLayer>;

/// Throws for settings that cannot work, before anything is written.
void check_settings(const Settings& settings, const Dataset& data);

/// The untrained layers of the method; none for "plain". With `linear_code`, the last is linear.
Layers make_layers(const Settings& settings, const at::Tensor& images, bool linear_code = false);

void pretrain_layers(const Layers& layers, const at::Tensor& images, const Settings& settings,
                     const Stages& stages);

/// A classifier on `layers` with a trained head, or for "plain" an ordinary network.
liestack::Stack make_headed_stack(const Layers& layers, const Dataset& data,
                                  const Settings& settings, const Stages& stages);

/// Fine-tunes a classifier or an autoencoder.
void fine_tune_stack(const liestack::Stack& stack, const Split& train, const Settings& settings,
                     const Stages& stages);

/// A layer that an rbm method made.
liestack::RBM as_rbm(const liestack::AnyLayer& layer);

/// The largest error of the stack's tagged weights, if it has any.
std::optional<double> worst_orthogonality_error(const liestack::Stack& stack);

} // namespace mnist
