#pragma once

#include "compare/results.h"
#include "pipeline.h"

#include <array>

namespace mnist {

/// The methods of each experiment, by their names in results.csv.
constexpr std::array kIterationMethods{"sae", "lie-paper", "lie", "none", "plain"};
constexpr std::array kRuleMethods{"rbm-cd", "rbm-reba", "rbm-hybrid"};
constexpr std::array kLabelMethods{"lie", "sae", "rbm-cd", "none", "plain"};
constexpr std::array kGibbsSteps{1, 5};
constexpr int64_t kRuleEpochs = 5;

/// What all experiments share.
struct Study {
  Dataset data;

  /// Held-out training images, on which every rate is chosen.
  Dataset validation;
  uint64_t seeds;
  std::vector<int64_t> widths;
  Results results;

  /// What `method` starts from in every experiment.
  [[nodiscard]] Settings settings(const std::string& method, uint64_t seed) const;

  /// The rate with the best validation score: from `start` it goes up, or else down, by factors
  /// of 3 while that improves.
  double tune(const std::string& experiment, const std::string& method, double start,
              const std::function<double(double rate)>& score_at);
};

/// Nothing shown and nothing saved.
liestack::TrainOptions quiet_stage(const std::string& stage);

Layers pretrained_layers(const Settings& settings, const Dataset& data);

/// "before" and "after" fine-tuning a classifier on `layers`, as accuracies in percent, and the
/// "seconds" that its training took.
Metrics classify(const Layers& layers, const Settings& settings, const Dataset& data);

/// The seconds that `work` takes.
double timed(const std::function<void()>& work);

/// Yang et al.'s figures: accuracy against iterations.
void run_iteration_experiment(Study& study);

/// CD-k against REBA and the hybrid.
void run_rule_experiment(Study& study);

/// Few labels, with pretraining on all images.
void run_label_experiment(Study& study);

} // namespace mnist
