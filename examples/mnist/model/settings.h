#pragma once

#include "model/method.h"

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace mnist {

/// What decides a run's result. An unset number is left to the library.
struct Settings {
  Method method = kLie;
  std::vector<int64_t> layers{256, 128};
  std::string activation = "sigmoid";
  bool paper = false;
  int64_t k = 1;
  std::string retraction = "geodesic";

  std::optional<int64_t> pretrain_epochs;
  std::optional<double> pretrain_lr;

  /// 0 leaves it to the library.
  int64_t pretrain_batch = 0;

  int64_t epochs = 15;

  /// Few rows make short epochs. There are then more of them, to give about this many steps.
  int64_t least_steps = 0;
  int64_t batch = 256;
  std::string optimizer = "adam";
  double lr = 2e-3;
  double weight_decay = 0;
  double dropout = 0;
  double input_dropout = 0;
  double label_smoothing = 0;
  double shifted_share = 0;
  double margin = 0;

  /// If it is not 0, no layer has a gain, and training aims for this certified radius.
  double radius = 0;
  double radius_softness = 0.25;

  /// How many labels to use; 0 for all.
  int64_t labels = 0;
  int64_t ais_steps = 10000;
  uint64_t seed = 0;
  bool validate = false;

  /// For `sample`: an RBM binarises its data, samples its pixels and centres its gradient.
  bool generative = false;

  /// For `compare`: the softmax is unconstrained, whatever lies below it.
  bool free_head = false;

  [[nodiscard]] bool is_orthonormal() const { return method.layers == LayerKind::Lie; }

  /// Whether the method takes other activations than the sigmoid.
  [[nodiscard]] bool has_any_activation() const { return is_orthonormal() || method == kPlain; }
};

/// Calls `visit(name, member)` for each setting that a run records, but for its method.
template <typename Visit> void for_each_setting(const Visit& visit) {
  visit("layers", &Settings::layers);
  visit("activation", &Settings::activation);
  visit("paper", &Settings::paper);
  visit("k", &Settings::k);
  visit("retraction", &Settings::retraction);
  visit("pretrain_epochs", &Settings::pretrain_epochs);
  visit("pretrain_lr", &Settings::pretrain_lr);
  visit("pretrain_batch", &Settings::pretrain_batch);
  visit("epochs", &Settings::epochs);
  visit("batch", &Settings::batch);
  visit("optimizer", &Settings::optimizer);
  visit("lr", &Settings::lr);
  visit("weight_decay", &Settings::weight_decay);
  visit("dropout", &Settings::dropout);
  visit("input_dropout", &Settings::input_dropout);
  visit("label_smoothing", &Settings::label_smoothing);
  visit("margin", &Settings::margin);
  visit("shifted_share", &Settings::shifted_share);
  visit("radius", &Settings::radius);
  visit("radius_softness", &Settings::radius_softness);
  visit("labels", &Settings::labels);
  visit("ais_steps", &Settings::ais_steps);
  visit("seed", &Settings::seed);
  visit("validate", &Settings::validate);
}

/// Where a run reads, writes and computes.
struct Places {
  std::filesystem::path data, out;

  /// Which of the data sets in `data`; empty if there is only one.
  std::string set;
  std::string device = "cpu";
  bool resume = false;
  bool overwrite = false;
};

} // namespace mnist
