#include "compare/contender.h"

#include <fmt/format.h>

namespace mnist {
namespace {

// The paper's figures: accuracy against the iterations that each stage gets.
void vary_iterations(Study& study, const Contender& contender, Pretraining& pretraining) {
  const int64_t longest = study.iterations.back();
  const bool is_in_paper =
      contender.method == kSae || (contender.has_paper_form && contender.descends);
  const auto trial = [&](int64_t iterations, double decay, bool fine_tunes) {
    study.results.obtain(
        {full_batch_experiment(decay), contender.name, static_cast<double>(iterations)}, [&] {
          const auto& [layers, seconds] = pretraining.after(iterations);
          Metrics metrics = classify_in_full_batches(study, contender, layers, study.data,
                                                     {iterations, decay, fine_tunes});
          metrics["seconds"] += seconds;
          return metrics;
        });
  };
  trial(longest, contender.decay(), true);
  if (contender.method != kPlain) {
    trial(longest, contender.decay() == kLightDecay ? kHeavyDecay : kLightDecay,
          contender.method.is_pretrained && !contender.descends);
  }
  for (const int64_t iterations : study.iterations) {
    if (is_in_paper || iterations <= 100) {
      trial(iterations, contender.decay(), true);
    }
  }
}

// Pretraining has seen all the images, but the softmax and fine-tuning get few labels.
void vary_labels(Study& study, const Contender& contender, Pretraining& pretraining) {
  constexpr int64_t kIterations = 100;
  for (const int64_t labels : kLabelCounts) {
    if (labels >= study.validation.train.size()) {
      continue;
    }
    const auto classify_with = [&](const Dataset& data, double decay, uint64_t seed) {
      return classify_in_full_batches(
          study, contender, pretraining.after(study.iterations.back()).layers,
          {data.train.balanced_sample(labels, seed), data.test}, {kIterations, decay, true, seed});
    };
    const double decay = study.tune(
        fmt::format("decay for {} labels", labels), contender.name, kHeavyDecay,
        [&](double at) { return classify_with(study.validation, at, kTuningSeed).at("after"); },
        10);
    for (uint64_t seed = 0; seed < study.seeds; ++seed) {
      study.results.obtain({"few labels", contender.name, static_cast<double>(labels), seed},
                           [&] { return classify_with(study.data, decay, seed); });
    }
  }
}

} // namespace

std::string full_batch_experiment(double decay) {
  return fmt::format("full batches at decay {:g}", decay);
}

void test_lie_paper(Study& study) {
  for (const Contender& contender : kContenders) {
    Pretraining pretraining(study, contender);
    vary_iterations(study, contender, pretraining);
    if (!contender.descends) {
      vary_labels(study, contender, pretraining);
    }
  }
}

} // namespace mnist
