#pragma once

#include "compare/results.h"
#include "model/pipeline.h"

#include <array>
#include <chrono>

namespace mnist {

constexpr std::array kRuleMethods{kRbmCd, kRbmReba, kRbmHybrid};
constexpr std::array kControls{kNone, kPlain};
constexpr std::array kGibbsSteps{1, 5};
constexpr int64_t kRuleEpochs = 5;
constexpr std::array<int64_t, 2> kLabelCounts{100, 1000};

/// Settings are chosen with a seed that no reported run has.
constexpr uint64_t kTuningSeed = 100;

/// What all experiments share.
struct Study {
  Dataset data;

  /// Held-out training images, on which every rate is chosen.
  Dataset validation;
  bool is_quick;
  uint64_t seeds;

  /// The hidden layers for the RBM paper.
  std::vector<int64_t> widths;

  /// For the Lie paper: the width of both hidden layers, and the lengths of its runs, ascending.
  int64_t full_batch_width;
  std::vector<int64_t> iterations;
  Results results;

  /// What `method` starts from.
  [[nodiscard]] Settings settings(const Method& method, uint64_t seed) const;

  /// The value with the best score: from `start` it goes up, or else down, by `factor` while that
  /// improves.
  double tune(const std::string& experiment, std::string_view method, double start,
              const std::function<double(double value)>& score_at, double factor = 3);
};

Layers pretrained_layers(const Settings& settings, const Dataset& data);

/// "before" and "after" fine-tuning a classifier on `layers`, as accuracies in percent.
Metrics classify(const Layers& layers, const Settings& settings, const Dataset& data);

/// Runs from its construction.
class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Yang et al.: accuracy against iterations, and with few labels.
void test_lie_paper(Study& study);

/// The name in results.csv of its trials with this decay on the softmax.
std::string full_batch_experiment(double decay);

/// Golovko and Kroshchanka: CD-k against REBA and the hybrid.
void test_rbm_paper(Study& study);

} // namespace mnist
