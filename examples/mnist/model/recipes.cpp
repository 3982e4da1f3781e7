#include "model/recipes.h"

#include <algorithm>

namespace mnist {
namespace {

constexpr int64_t kLeastSteps = 2000;

int64_t epochs_for(int64_t steps, const Settings& settings, int64_t rows) {
  return std::max(settings.epochs, steps / (((rows - 1) / settings.batch) + 1));
}

Settings method_defaults(const Method& method) {
  Settings settings;
  settings.method = method;
  settings.epochs = 18;
  settings.lr = 8e-3;
  settings.input_dropout = 0.05;
  settings.dropout = 0.1;
  settings.label_smoothing = 0.1;
  if (!settings.has_any_activation()) {
    settings.layers = {500, 500};
    settings.epochs = 25;
    settings.lr = 3e-3;
    settings.input_dropout = 0.2;
    if (method == kRbmReba) { // Its features gain less from pretraining, and more from labels.
      settings.pretrain_epochs = 5;
      settings.epochs = 30;
      settings.lr = 6e-3;
    }
  } else if (method == kPlain) {
    settings.activation = "relu";
    settings.lr = 2e-3;
  }
  return settings;
}

Settings max_min_stack() {
  Settings settings = method_defaults(kLie);
  settings.activation = "maxmin";
  settings.pretrain_epochs = 1;
  settings.epochs = 20;
  settings.lr = 4e-3;
  return settings;
}

// A step on the manifold costs the same at any batch, so with all labels it takes fewer and longer
// ones.
Settings max_min_stack_for_all_labels() {
  Settings settings = max_min_stack();
  settings.pretrain_batch = 1024;
  settings.epochs = 22;
  settings.batch = 600;
  settings.lr = 8e-3;
  settings.input_dropout = 0.08;
  settings.dropout = 0.03;
  settings.label_smoothing = 0.05;
  return settings;
}

Settings certified() {
  Settings settings;
  settings.layers = std::vector<int64_t>(10, 384);
  settings.activation = "maxmin";
  settings.retraction = "polar";
  settings.pretrain_epochs = 1;
  settings.epochs = 190;
  settings.batch = 1000;
  settings.lr = 5e-3;
  settings.input_dropout = 0.04;
  settings.shifted_share = 0.45;
  settings.radius = 1.42;
  settings.radius_softness = 0.075;
  return settings;
}

// It gives up half a point of accuracy for that.
Settings most_certified() {
  Settings settings = certified();
  settings.shifted_share = 0.3;
  settings.radius = 1.85;
  settings.radius_softness = 0.09;
  return settings;
}

Settings best_lie() {
  Settings settings = max_min_stack();
  settings.layers = {600, 300};
  settings.epochs = 90;
  settings.lr = 6e-3;
  settings.batch = 1000;
  settings.dropout = 0.05;
  settings.margin = 0.9;
  return settings;
}

Settings best_rbm() {
  Settings settings = method_defaults(kRbmCd);
  settings.layers = {1000, 1000};
  settings.pretrain_epochs = 6;
  settings.epochs = 30;
  settings.lr = 8e-3;
  settings.input_dropout = 0.05;
  settings.dropout = 0;
  settings.shifted_share = 0.6;
  settings.margin = 0.7;
  return settings;
}

Settings best_rbm_for_few_labels() {
  Settings settings = method_defaults(kRbmCd);
  settings.layers = {1000, 1000};
  settings.pretrain_epochs = 10;
  settings.epochs = 45;
  settings.dropout = 0.3;
  settings.margin = 1;
  return settings;
}

Settings recipe_of(const Choice& choice) {
  if (choice.recipe == "certified") {
    return certified();
  }
  if (choice.recipe == "most-certified") {
    return most_certified();
  }
  if (choice.recipe == "best-lie") {
    return best_lie();
  }
  if (choice.recipe == "best-rbm") {
    return choice.labels > 0 ? best_rbm_for_few_labels() : best_rbm();
  }
  const Method method = choice.method.value_or(kLie);
  if (method.layers != LayerKind::Lie || choice.paper) {
    return method_defaults(method);
  }
  return choice.labels > 0 ? max_min_stack() : max_min_stack_for_all_labels();
}

} // namespace

Settings train_defaults(const Choice& choice) {
  Settings settings = recipe_of(choice);
  settings.method = choice.method.value_or(settings.method);
  if (choice.labels > 0) { // Unlike `least_steps`, this does not follow --batch.
    settings.batch = 100;
    settings.epochs = epochs_for(kLeastSteps, settings, choice.labels);
  } else {
    settings.least_steps = kLeastSteps;
  }
  return settings;
}

Settings autoencode_defaults(const Choice& choice) {
  Settings settings;
  settings.method = choice.method.value_or(kRbmCd);
  settings.least_steps = kLeastSteps;
  settings.layers = {500, 250, 30};
  settings.pretrain_epochs = 5;
  settings.epochs = 10;
  settings.batch = 128;
  if (choice.recipe == "best") {
    settings.layers = {1000, 500, 250, 30};
    settings.pretrain_epochs = 10;
    settings.epochs = 40;
    settings.batch = 256;
  }
  return settings;
}

Settings sample_defaults(const Choice& choice) {
  Settings settings;
  settings.method = choice.method.value_or(kRbmCd);
  settings.generative = true;
  settings.layers = {500};
  settings.pretrain_epochs = 20;
  if (settings.method == kRbmCd) { // Short chains learn features, but not the distribution.
    settings.k = 10;
    settings.pretrain_epochs = 8;
    settings.pretrain_lr = 0.1;
  }
  if (choice.recipe == "best") {
    settings.pretrain_epochs = 30;
    settings.k = 25;
    settings.ais_steps = 25000;
  }
  return settings;
}

Settings with_enough_epochs(Settings settings, int64_t images) {
  settings.epochs = epochs_for(settings.least_steps, settings, images);
  return settings;
}

} // namespace mnist
