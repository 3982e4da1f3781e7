#include "compare/study.h"

#include <fmt/format.h>
#include <liestack/train/evaluate.h>

namespace mnist {
namespace {

// Rates are chosen with a seed that no reported run has.
constexpr uint64_t kTuningSeed = 100;

Settings with_iterations(Settings settings, int64_t iterations, uint64_t seed) {
  settings.iterations = iterations;
  settings.batch = 500;
  settings.seed = seed;
  return settings;
}

// The pretraining rate of `settings` that gives the best softmax on the codes.
double tune_pretraining(Study& study, const std::string& experiment, const std::string& method,
                        Settings settings, double start) {
  settings.epochs = 0;
  return study.tune(experiment + " pretraining", method, start, [&](double rate) {
    settings.pretrain_lr = rate;
    return classify(pretrained_layers(settings, study.validation), settings, study.validation)
        .at("before");
  });
}

// The fine-tuning rate of `settings`, on top of the layers that `layers` gives.
double tune_fine_tuning(Study& study, const std::string& experiment, const std::string& method,
                        Settings settings, const std::function<Layers()>& layers) {
  return study.tune(experiment + " fine-tuning", method, 6e-3, [&](double rate) {
    settings.lr = rate;
    return classify(layers(), settings, study.validation).at("after");
  });
}

// `make`, run at most once and only when a trial needs it.
std::function<Layers()> once(std::function<Layers()> make) {
  return [make = std::move(make), made = std::make_shared<std::optional<Layers>>()] {
    return made->has_value() ? **made : made->emplace(make());
  };
}

// Pretrains each RBM at its own rate, and after every epoch records the squared error per image of
// a pass up to that layer and down again.
Layers pretrain_rbms(Settings settings, const std::array<double, 2>& rates, const Dataset& data,
                     Metrics& metrics) {
  Layers layers = make_layers(settings, data.train.images);
  at::Tensor codes = data.train.images;
  Layers trained;
  for (const double rate : rates) {
    const liestack::AnyLayer layer = trained.emplace_back(layers.at(trained.size()));
    const auto record = [&](const liestack::Progress& progress) {
      if (progress.step == progress.steps) {
        metrics[fmt::format("layer {} epoch {} error", trained.size(), progress.epoch)] =
            liestack::squared_error(liestack::make_autoencoder(trained), data.test.images);
      }
    };
    settings.pretrain_lr = rate;
    metrics["pretraining seconds"] += timed([&] {
      pretrain_layers({layer}, codes, settings, [&](const std::string&) {
        return liestack::TrainOptions().on_progress(record);
      });
    });
    codes = liestack::map_rows(codes,
                               [&](const at::Tensor& rows) { return as_rbm(layer)->encode(rows); });
  }
  return layers;
}

} // namespace

void run_iteration_experiment(Study& study) {
  for (const std::string method : kIterationMethods) {
    Settings tuned = with_iterations(study.settings(method, 0), 50, kTuningSeed);
    if (tuned.method.is_pretrained) {
      // By its own aim: a softmax cannot tell a Lie layer from one that a huge rate has randomised.
      tuned.pretrain_lr = study.tune(
          "iterations pretraining", method, tuned.method == kSae ? 0.01 : 0.1, [&](double rate) {
            tuned.pretrain_lr = rate;
            const Layers layers = pretrained_layers(tuned, study.validation);
            return -liestack::squared_error(liestack::make_autoencoder(layers),
                                            study.validation.test.images);
          });
    }
    tuned.lr = tune_fine_tuning(study, "iterations", method, tuned,
                                once([&] { return pretrained_layers(tuned, study.validation); }));
    for (uint64_t seed = 0; seed < study.seeds; ++seed) {
      for (const int iterations : {10, 15, 20, 25, 30, 35, 40, 45, 50, 100, 200, 300, 400}) {
        study.results.obtain({"iterations", method, static_cast<double>(iterations), seed}, [&] {
          const Settings settings = with_iterations(tuned, iterations, seed);
          Layers layers;
          const double seconds = timed([&] { layers = pretrained_layers(settings, study.data); });
          Metrics metrics = classify(layers, settings, study.data);
          metrics["seconds"] += seconds;
          return metrics;
        });
      }
    }
  }
}

void run_rule_experiment(Study& study) {
  for (const std::string control : {"none", "plain"}) {
    Settings settings = study.settings(control, kTuningSeed);
    settings.epochs = 1;
    settings.lr =
        tune_fine_tuning(study, "rules", control, settings,
                         once([&] { return pretrained_layers(settings, study.validation); }));
    settings.epochs = kRuleEpochs;
    for (settings.seed = 0; settings.seed < study.seeds; ++settings.seed) {
      study.results.obtain({"rules", control, 0, settings.seed}, [&] {
        return classify(pretrained_layers(settings, study.data), settings, study.data);
      });
    }
  }
  for (const int k : kGibbsSteps) {
    const auto settings_of = [&](const std::string& method, uint64_t seed, int64_t epochs) {
      Settings settings = study.settings(method, seed);
      settings.k = k;
      settings.pretrain_epochs = epochs;
      settings.epochs = epochs;
      return settings;
    };
    const std::string experiment = fmt::format("rules k={}", k);
    const double cd =
        tune_pretraining(study, experiment, "rbm-cd", settings_of("rbm-cd", kTuningSeed, 1), 0.05);
    const double reba = tune_pretraining(study, experiment, "rbm-reba",
                                         settings_of("rbm-reba", kTuningSeed, 1), 0.3);
    for (const std::string method : kRuleMethods) {
      const Settings brief = settings_of(method, kTuningSeed, 1);
      const auto rate_of = [&](liestack::RBMRule rule) {
        return rule == liestack::RBMRule::CD ? cd : reba;
      };
      const std::array rates{rate_of(brief.method.first_rule), rate_of(brief.method.upper_rule)};
      const double lr =
          tune_fine_tuning(study, experiment, method, brief, once([&] {
                             Metrics unused;
                             return pretrain_rbms(brief, rates, study.validation, unused);
                           }));
      for (uint64_t seed = 0; seed < study.seeds; ++seed) {
        study.results.obtain({"rules", method, static_cast<double>(k), seed}, [&] {
          Settings settings = settings_of(method, seed, kRuleEpochs);
          settings.lr = lr;
          Metrics metrics;
          metrics.merge(
              classify(pretrain_rbms(settings, rates, study.data, metrics), settings, study.data));
          return metrics;
        });
      }
    }
  }
}

void run_label_experiment(Study& study) {
  constexpr int64_t kStepsOnFewLabels = 300;
  for (const std::string method : kLabelMethods) {
    const auto settings_of = [&](int64_t labels, uint64_t seed) {
      Settings settings = study.settings(method, seed);
      settings.pretrain_epochs = 5;
      settings.labels = labels;
      settings.batch = labels > 0 ? 100 : 256;
      settings.epochs = labels > 0 ? kStepsOnFewLabels * settings.batch / labels : 6;
      settings.input_dropout = 0.2;
      settings.label_smoothing = 0.1;
      return settings;
    };
    const auto layers_for = [&](uint64_t seed, const Dataset& data) {
      return once([&, seed] { return pretrained_layers(settings_of(0, seed), data); });
    };
    std::map<int64_t, double> rates;
    const auto tuning_layers = layers_for(kTuningSeed, study.validation);
    for (const int64_t labels : {100, 1000, 0}) {
      if (labels < study.validation.train.size()) {
        Settings settings = settings_of(labels, kTuningSeed);
        settings.epochs = labels > 0 ? settings.epochs : 2;
        const std::string experiment = labels > 0 ? fmt::format("{} labels", labels) : "all labels";
        rates[labels] = tune_fine_tuning(study, experiment, method, settings, tuning_layers);
      }
    }
    for (uint64_t seed = 0; seed < study.seeds; ++seed) {
      const auto layers = layers_for(seed, study.data);
      for (const auto& [labels, lr] : rates) {
        Settings settings = settings_of(labels, seed);
        settings.lr = lr;
        const auto count = static_cast<double>(labels > 0 ? labels : study.data.train.size());
        study.results.obtain({"labels", method, count, seed},
                             [&] { return classify(layers(), settings, study.data); });
      }
    }
  }
}

} // namespace mnist
