#include "compare/study.h"

#include <liestack/support/errors.h>
#include <liestack/train/evaluate.h>

namespace mnist {

double Study::tune(const std::string& experiment, std::string_view method, double start,
                   const std::function<double(double)>& score_at, double factor) {
  constexpr int kMostMoves = 6;
  const auto score = [&](double rate) {
    const auto run = [&]() -> Metrics {
      try {
        return {{"validation", score_at(rate)}};
      } catch (const liestack::DivergenceError&) {
        return {{"validation", std::numeric_limits<float>::lowest()}};
      }
    };
    return results.obtain({"tuning " + experiment, method, rate, 0}, run).at("validation");
  };
  factor = score(factor * start) > score(start) ? factor : 1 / factor;
  double best = start;
  for (int move = 0; move < kMostMoves && score(best * factor) > score(best); ++move) {
    best *= factor;
  }
  return best;
}

Settings Study::settings(const Method& method, uint64_t seed) const {
  Settings settings;
  settings.layers = widths;
  settings.method = method;
  settings.activation = settings.method == kPlain ? "relu" : "sigmoid";
  settings.free_head = true;
  settings.seed = seed;
  return settings;
}

Layers pretrained_layers(const Settings& settings, const Dataset& data) {
  Layers layers = make_layers(settings, data.train.images);
  pretrain_layers(layers, data.train.images, settings, {});
  return layers;
}

Metrics classify(const Layers& layers, const Settings& settings, const Dataset& data) {
  const liestack::Stack stack = make_headed_stack(layers, data, settings, {});
  const auto percent = [&] {
    return 100 * liestack::accuracy(stack, data.test.images, data.test.labels);
  };
  Metrics metrics;
  if (!layers.empty()) {
    metrics["before"] = percent();
  }
  if (settings.epochs > 0) {
    fine_tune_stack(stack, data.train, settings, {});
    metrics["after"] = percent();
  }
  return metrics;
}

} // namespace mnist
