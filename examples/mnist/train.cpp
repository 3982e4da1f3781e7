#include "commands.h"
#include "pictures.h"
#include "run.h"

#include <fmt/format.h>
#include <liestack/liestack.h>

namespace mnist {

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
    fine_tune_stack(stack, data.train, settings, run.stages());
    score(stack, "after");
  }
  if (!run.leads()) {
    return;
  }

  if (const auto error = worst_orthogonality_error(stack)) {
    fmt::print("orthogonality error: {:.1e}\n", *error);
    metrics["orthogonality_error"] = *error;
  }
  Outputs outputs = model_files(stack);
  outputs["filters.png"] = file_of(draw_filters(stack->layers().front()->weight, data.test));
  if (!layers.empty()) {
    outputs["reconstructions.png"] =
        file_of(draw_reconstructions(liestack::make_autoencoder(layers), data.test));
  }
  run.finish(outputs, metrics);
}

} // namespace mnist
