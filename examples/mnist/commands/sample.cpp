#include "commands/commands.h"
#include "draw/pictures.h"
#include "run/run.h"

#include <fmt/format.h>
#include <liestack/liestack.h>

namespace mnist {
namespace {

// Each pixel is on with its grey level as the probability: one draw, the same for every --seed.
at::Tensor binarize(const at::Tensor& images) {
  return liestack::Noise(1).uniform_like(images).lt_(images);
}

} // namespace

void sample(const Settings& settings, const Places& places) {
  const Run run("sample", settings, places, {"rbm.pt", "filters.png", "samples.png"});
  if (run.already_finished()) {
    return;
  }
  const Dataset& data = run.data();
  const at::Tensor& train = data.train.images;
  const Layers layers = make_layers(settings, train);
  pretrain_layers(layers, train, settings, run.stages());
  if (!run.leads()) {
    return;
  }

  const liestack::RBM rbm = as_rbm(layers.front());
  const Outputs outputs{{"rbm.pt", [&](const auto& path) { liestack::save_weights(*rbm, path); }},
                        {"filters.png", file_of(draw_filters(rbm->weight, data.test))},
                        {"samples.png", file_of(draw_samples(rbm, data.train, settings.seed))}};

  // A short run beside the long one shows whether the estimate has settled.
  const auto energy = free_energy(rbm, binarize(data.test.images)).mean().item<double>();
  Json metrics;
  for (const int64_t steps : {(settings.ais_steps + 4) / 5, settings.ais_steps}) {
    const liestack::Estimate log_z = liestack::estimate_log_partition(
        rbm, liestack::AISOptions().steps(steps).data(train).seed(settings.seed + steps));
    const double likelihood = -energy - log_z.value;
    fmt::print("{} log-likelihood by AIS with {} steps: {:.2f} ± {:.2f} nats\n", data.test_name,
               steps, likelihood, log_z.standard_error);
    metrics[data.test_name + "_log_likelihood"] = likelihood;
    metrics["ais"].push_back(
        {{"steps", steps}, {"log_z", log_z.value}, {"standard_error", log_z.standard_error}});
  }
  run.finish(outputs, metrics);
}

} // namespace mnist
