#pragma once

#include "compare/study.h"

/// The networks of the Lie paper's experiment, in the setting of Stanford's UFLDL exercise on
/// stacked autoencoders. An iteration there is one update from all the training images.
namespace mnist {

/// The exercise's weight decay. On the softmax it is heavy, so each network also gets a light one.
constexpr double kHeavyDecay = 3e-3;
constexpr double kLightDecay = 1e-4;

/// A network, and how it is pretrained and fine-tuned. A softmax alone always learns by L-BFGS.
struct Contender {
  /// As in results.csv.
  const char* name;
  Method method;

  /// Without centring and gains.
  bool has_paper_form = false;

  /// By geodesic descent at a fixed rate, in place of L-BFGS.
  bool descends = false;

  /// The decay of the softmax in the figures.
  [[nodiscard]] double decay() const { return method == kSae ? kHeavyDecay : kLightDecay; }
};

constexpr std::array kContenders{Contender{"sae", kSae},
                                 Contender{"lie-paper-descent", kLie, true, true},
                                 Contender{"lie-paper", kLie, true},
                                 Contender{"lie-descent", kLie, false, true},
                                 Contender{"lie", kLie},
                                 Contender{"none", kNone},
                                 Contender{"plain", kPlain}};

/// Hidden layers, and the seconds that their pretraining took.
struct Pretrained {
  Layers layers;
  double seconds = 0;
};

/// The layers of a contender after so many iterations each. The first layer is trained only once,
/// when it is first needed, since a short run is the beginning of a long one.
class Pretraining {
 public:
  Pretraining(Study& study, const Contender& contender) : study_(study), contender_(contender) {}

  /// `iterations` is one of the study's.
  const Pretrained& after(int64_t iterations);

 private:
  [[nodiscard]] liestack::AnyLayer new_layer(int64_t inputs) const;
  [[nodiscard]] liestack::TrainOptions options(int64_t iterations);
  void train_first_layer();

  Study& study_;
  Contender contender_;
  std::map<int64_t, Pretrained> stages_;
};

/// The supervised stages of one trial.
struct Supervision {
  int64_t iterations = 0;
  double decay = 0;
  bool fine_tunes = true;
  uint64_t seed = 0;
};

/// As `classify`, and the "seconds" that the training took.
Metrics classify_in_full_batches(Study& study, const Contender& contender, const Layers& layers,
                                 const Dataset& data, const Supervision& supervision);

} // namespace mnist
