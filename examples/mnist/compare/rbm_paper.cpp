#include "compare/study.h"

#include <fmt/format.h>
#include <liestack/train/evaluate.h>

namespace mnist {
namespace {

// The pretraining rate of `settings` that gives the best softmax on the codes.
double tune_pretraining(Study& study, const std::string& experiment, Settings settings,
                        double start) {
  settings.epochs = 0;
  return study.tune(experiment + " pretraining", settings.method.name, start, [&](double rate) {
    settings.pretrain_lr = rate;
    return classify(pretrained_layers(settings, study.validation), settings, study.validation)
        .at("before");
  });
}

// The fine-tuning rate of `settings`, on top of the layers that `layers` gives.
double tune_fine_tuning(Study& study, const std::string& experiment, Settings settings,
                        const std::function<Layers()>& layers) {
  return study.tune(experiment + " fine-tuning", settings.method.name, 6e-3, [&](double rate) {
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
    const Stopwatch watch;
    pretrain_layers({layer}, codes, settings, {[&](const std::string&) {
                      return liestack::TrainOptions().on_progress(record);
                    }});
    metrics["pretraining seconds"] += watch.seconds();
    codes = liestack::map_rows(codes,
                               [&](const at::Tensor& rows) { return as_rbm(layer)->encode(rows); });
  }
  return layers;
}

} // namespace

void test_rbm_paper(Study& study) {
  for (const Method& control : kControls) {
    Settings settings = study.settings(control, kTuningSeed);
    settings.epochs = 1;
    settings.lr =
        tune_fine_tuning(study, "rules", settings,
                         once([&] { return pretrained_layers(settings, study.validation); }));
    settings.epochs = kRuleEpochs;
    for (settings.seed = 0; settings.seed < study.seeds; ++settings.seed) {
      study.results.obtain({"rules", control.name, 0, settings.seed}, [&] {
        return classify(pretrained_layers(settings, study.data), settings, study.data);
      });
    }
  }
  for (const int k : kGibbsSteps) {
    const auto settings_of = [&](const Method& method, uint64_t seed, int64_t epochs) {
      Settings settings = study.settings(method, seed);
      settings.k = k;
      settings.pretrain_epochs = epochs;
      settings.epochs = epochs;
      return settings;
    };
    const std::string experiment = fmt::format("rules k={}", k);
    const double cd =
        tune_pretraining(study, experiment, settings_of(kRbmCd, kTuningSeed, 1), 0.05);
    const double reba =
        tune_pretraining(study, experiment, settings_of(kRbmReba, kTuningSeed, 1), 0.3);
    for (const Method& method : kRuleMethods) {
      const Settings brief = settings_of(method, kTuningSeed, 1);
      const auto rate_of = [&](liestack::RBMRule rule) {
        return rule == liestack::RBMRule::CD ? cd : reba;
      };
      const std::array rates{rate_of(brief.method.first_rule), rate_of(brief.method.upper_rule)};
      const double lr =
          tune_fine_tuning(study, experiment, brief, once([&] {
                             Metrics unused;
                             return pretrain_rbms(brief, rates, study.validation, unused);
                           }));
      for (uint64_t seed = 0; seed < study.seeds; ++seed) {
        study.results.obtain({"rules", method.name, static_cast<double>(k), seed}, [&] {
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

} // namespace mnist
