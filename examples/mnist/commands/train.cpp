#include "commands/commands.h"
#include "draw/pictures.h"
#include "model/robustness.h"
#include "run/run.h"

#include <fmt/format.h>
#include <liestack/liestack.h>

namespace mnist {
namespace {

// ReLU and MaxMin have no inverse, so with those it is the first layer's projection alone.
liestack::Stack reconstructing(const Layers& layers) {
  using liestack::Activation;
  liestack::DenseOptions encoder = layers.front()->encoder()->describe();
  if (encoder.activation() != Activation::ReLU && encoder.activation() != Activation::MaxMin) {
    return liestack::make_autoencoder(layers);
  }
  liestack::DenseOptions decoder = layers.front()->decoder()->describe();
  const std::vector halves{liestack::Dense(encoder.activation(Activation::Identity)),
                           liestack::Dense(decoder.input_activation(Activation::Identity))};
  return liestack::Stack(liestack::StackOptions(halves, liestack::StackKind::Autoencoder));
}

} // namespace

void train(const Settings& settings, const Places& places) {
  std::vector<std::string> files{"model.pt", "stack.pt", "filters.png"};
  if (settings.method != kPlain) {
    files.emplace_back("reconstructions.png");
  }
  const Run run("train", settings, places, files);
  if (run.already_finished()) {
    return;
  }
  const Dataset& data = run.data();
  Json metrics;
  const auto score = [&](const liestack::Stack& stack, const char* when) {
    const double accuracy = liestack::accuracy(stack, data.test.images, data.test.labels);
    metrics[fmt::format("{}_accuracy_{}_fine_tuning", data.test_name, when)] = accuracy;
    if (run.leads()) {
      fmt::print("{} accuracy {} fine-tuning: {:.2f}%\n", data.test_name, when, 100 * accuracy);
    }
  };

  const Layers layers = make_layers(settings, data.train.images);
  pretrain_layers(layers, data.train.images, settings, run.stages());
  const liestack::Stack stack = make_headed_stack(layers, data, settings, run.stages());
  score(stack, "before");
  if (settings.epochs > 0) {
    fine_tune_stack(stack, data.train, run.settings(), run.stages());
    score(stack, "after");
  }
  if (!run.leads()) {
    return;
  }

  if (const auto error = worst_orthogonality_error(stack)) {
    fmt::print("orthogonality error: {:.1e}\n", *error);
    metrics["orthogonality_error"] = *error;
  }
  if (settings.radius > 0) {
    const auto share = [&](const at::Tensor& radii, double radius) {
      return share_beyond(where_right(stack, data.test, radii), radius);
    };
    const at::Tensor radii = liestack::certified_radius(stack, data.test.images);
    const double certified = share(radii, kUsualRadius);
    const double by_lead = share(radii_by_lead(stack, data.test.images), kUsualRadius);
    fmt::print("{} accuracy certified at its own radius of {}: {:.2f}%\n", data.test_name,
               settings.radius, 100 * share(radii, settings.radius));
    fmt::print("at the usual radius of {}: {:.2f}%, or {:.2f}% by the bound of published work\n",
               kUsualRadius, 100 * certified, 100 * by_lead);
    metrics[data.test_name + "_certified_accuracy"] = certified;
    metrics[data.test_name + "_certified_accuracy_by_lead"] = by_lead;
  }
  Outputs outputs = model_files(stack);
  outputs["filters.png"] = file_of(draw_filters(stack->layers().front()->weight, data.test));
  if (!layers.empty()) {
    outputs["reconstructions.png"] =
        file_of(draw_reconstructions(reconstructing(layers), data.test));
  }
  run.finish(outputs, metrics);
}

} // namespace mnist
