#include "model/pipeline.h"

#include "cli/interrupt.h"
#include "data/shifts.h"

#include <liestack/nn/lie_autoencoder.h>
#include <liestack/nn/rbm.h>
#include <liestack/nn/sparse_autoencoder.h>
#include <liestack/stiefel/tag.h>
#include <liestack/train/pretrain.h>
#include <torch/utils.h>

namespace mnist {
namespace {

using liestack::Activation;
using liestack::RBMRule;

liestack::AnyLayer make_layer(const Settings& settings, int64_t inputs, int64_t width, bool first,
                              bool linear) {
  if (settings.method.layers == LayerKind::RBM) {
    const RBMRule rule = first ? settings.method.first_rule : settings.method.upper_rule;
    return liestack::RBM(
        liestack::RBMOptions(inputs, width)
            .rule(rule)
            .k(settings.k)
            .centred(rule == RBMRule::PCD || (rule == RBMRule::CD && settings.generative))
            .binarize(settings.generative)
            .states(settings.generative ? std::optional(liestack::States::Sampled) : std::nullopt)
            .hidden_units(linear ? liestack::Units::Gaussian : liestack::Units::Bernoulli));
  }
  if (settings.method == kSae) {
    return liestack::SparseAutoencoder(inputs, width);
  }
  return liestack::LieAutoencoder(
      liestack::LieAutoencoderOptions(inputs, width)
          .activation(linear ? Activation::Identity
                             : liestack::activation_named(settings.activation))
          .centred(!settings.paper)
          .gain(!settings.paper && settings.radius == 0));
}

liestack::Stack make_plain_network(const Settings& settings, int64_t inputs, int64_t classes) {
  std::vector<liestack::Dense> layers;
  const auto add = [&](int64_t width, Activation activation) {
    const double spread = std::sqrt(2 / static_cast<double>(inputs));
    layers.emplace_back(
        liestack::DenseOptions(spread * torch::randn({width, inputs}), torch::zeros({width}))
            .activation(activation));
    inputs = width;
  };
  for (const int64_t width : settings.layers) {
    add(width, liestack::activation_named(settings.activation));
  }
  add(classes, Activation::Identity);
  return liestack::Stack(liestack::StackOptions(layers, liestack::StackKind::Classifier));
}

// Its head has no gain either, so that the matrices alone give the bound. A head with free angles
// between its rows is hardly better, and gets far less from the bound that published work uses.
liestack::Stack make_certifiable(const Layers& layers, int64_t classes) {
  std::vector<liestack::Dense> dense =
      liestack::make_classifier(layers, classes, /*orthonormal_head=*/true)->layers();
  dense.back() = liestack::Dense(dense.back()->describe().gain(at::Tensor()).centre(at::Tensor()));
  return liestack::Stack(liestack::StackOptions(dense, liestack::StackKind::Classifier));
}

liestack::TrainOptions for_every_stage(liestack::TrainOptions options, const Settings& settings) {
  return options.seed(settings.seed).retraction(liestack::retraction_named(settings.retraction));
}

liestack::FineTuneOptions with_loss(const liestack::TrainOptions& options,
                                    const Settings& settings) {
  return liestack::FineTuneOptions(for_every_stage(options, settings))
      .radius(settings.radius)
      .radius_softness(settings.radius_softness);
}

void conclude(const liestack::History& history, const Stages& stages) {
  stages.note(history);
  if (history.stopped) {
    throw Interrupted();
  }
}

Split labelled_part(const Split& train, const Settings& settings) {
  return settings.labels > 0 ? train.balanced_sample(settings.labels, settings.seed) : train;
}

} // namespace

void check_settings(const Settings& settings, const Dataset& data) {
  TORCH_CHECK(settings.activation == "sigmoid" || settings.has_any_activation(), "--method ",
              settings.method.name, " has sigmoid units, but the recipe has ", settings.activation);
  TORCH_CHECK(settings.radius == 0 || settings.is_orthonormal(), "--method ", settings.method.name,
              " has free weights, but the recipe has a certified radius");
  TORCH_CHECK(settings.radius == 0 || settings.margin == 0,
              "--radius takes the place of --margin: set one of them to 0");
  TORCH_CHECK(settings.labels <= data.train.size(), "--labels ", settings.labels,
              " is more than the ", data.train.size(), " training images");
}

Layers make_layers(const Settings& settings, const at::Tensor& images, bool linear_code) {
  torch::manual_seed(settings.seed);
  Layers layers;
  int64_t inputs = images.size(1);
  for (size_t i = 0; i < settings.layers.size() && settings.method != kPlain; ++i) {
    const bool linear = linear_code && i + 1 == settings.layers.size();
    layers.push_back(make_layer(settings, inputs, settings.layers[i], i == 0, linear));
    layers.back().module().to(images.device());
    inputs = settings.layers[i];
  }
  return layers;
}

void pretrain_layers(const Layers& layers, const at::Tensor& images, const Settings& settings,
                     const Stages& stages) {
  if (layers.empty()) {
    return;
  }
  liestack::TrainOptions options = for_every_stage(stages.options("pretraining"), settings)
                                       .epochs(settings.pretrain_epochs)
                                       .lr(settings.pretrain_lr);
  if (settings.pretrain_batch > 0) {
    options.batch_size(settings.pretrain_batch);
  }
  if (settings.paper) {
    options.momentum(0);
  } else if (settings.is_orthonormal()) {
    options.automatic(false); // To show geodesic descent, from a random start.
  }
  if (!settings.method.is_pretrained) {
    options.epochs(0); // The random start still gets its centre and gain.
  }
  conclude(liestack::pretrain(layers, images, options), stages);
}

liestack::Stack make_headed_stack(const Layers& layers, const Dataset& data,
                                  const Settings& settings, const Stages& stages) {
  torch::manual_seed(settings.seed + 1);
  const int64_t classes = data.classes();
  if (layers.empty()) {
    liestack::Stack network = make_plain_network(settings, data.train.images.size(1), classes);
    network->to(data.train.images.device());
    return network;
  }
  liestack::Stack stack =
      settings.radius > 0
          ? make_certifiable(layers, classes)
          : liestack::make_classifier(layers, classes,
                                      settings.free_head ? std::optional(false) : std::nullopt);
  const Split labelled = labelled_part(data.train, settings);
  constexpr int64_t kRowsForTheHead = 300'000;
  const int64_t epochs = std::clamp<int64_t>(kRowsForTheHead / labelled.size(), 5, 50);
  conclude(liestack::train_head(stack, labelled.images, labelled.labels,
                                with_loss(stages.options("head").epochs(epochs), settings)),
           stages);
  return stack;
}

void fine_tune_stack(const liestack::Stack& stack, const Split& train, const Settings& settings,
                     const Stages& stages) {
  liestack::TrainOptions schedule =
      stages.options("fine-tuning")
          .automatic(false) // The recipes are tuned without that help.
          .epochs(settings.epochs)
          .batch_size(settings.batch)
          .lr(settings.lr)
          .weight_decay(settings.weight_decay);
  if (settings.optimizer == "muon") {
    schedule.optimizer(liestack::OptimizerKind::Muon);
  }
  const auto options =
      with_loss(schedule, settings)
          .dropout(settings.dropout)
          .input_dropout(settings.input_dropout)
          .augment(settings.shifted_share > 0 ? random_shifts(train, settings.shifted_share)
                                              : nullptr)
          .label_smoothing(settings.label_smoothing)
          .margin(settings.margin);
  const Split labelled = labelled_part(train, settings);
  conclude(stack->kind() == liestack::StackKind::Autoencoder
               ? liestack::fine_tune(stack, train.images, options)
               : liestack::fine_tune(stack, labelled.images, labelled.labels, options),
           stages);
}

liestack::RBM as_rbm(const liestack::AnyLayer& layer) {
  return std::dynamic_pointer_cast<liestack::RBMImpl>(layer.module().shared_from_this());
}

std::optional<double> worst_orthogonality_error(const liestack::Stack& stack) {
  std::optional<double> worst;
  for (const at::Tensor& parameter : stack->parameters()) {
    if (liestack::is_tagged_orthonormal(parameter)) {
      worst = std::max(worst.value_or(0), liestack::orthogonality_error(parameter));
    }
  }
  return worst;
}

} // namespace mnist
