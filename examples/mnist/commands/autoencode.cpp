#include "commands/commands.h"
#include "draw/pictures.h"
#include "run/run.h"

#include <fmt/format.h>
#include <liestack/liestack.h>

namespace mnist {
namespace {

double pca_squared_error(const Dataset& data, int64_t components) {
  const at::Tensor mean = data.train.images.mean(0);
  const at::Tensor centred = data.train.images - mean;
  const at::Tensor scatter = centred.t().mm(centred).to(at::kDouble);
  const at::Tensor axes = std::get<1>(at::linalg_eigh(scatter)).slice(1, -components).to(mean);
  const at::Tensor x = data.test.images - mean;
  return (x.mm(axes).mm(axes.t()) - x).square().sum(1).mean().item<double>();
}

} // namespace

void autoencode(const Settings& settings, const Places& places) {
  const int64_t code_size = settings.layers.back();
  std::vector<std::string> files{"model.pt", "stack.pt", "reconstructions.png"};
  if (code_size == 2) {
    files.emplace_back("map.png");
  }
  const Run run("autoencode", settings, places, files);
  if (run.already_finished()) {
    return;
  }
  const Dataset& data = run.data();
  const Layers layers = make_layers(settings, data.train.images, /*linear_code=*/true);
  pretrain_layers(layers, data.train.images, settings, run.stages());
  const liestack::Stack stack = liestack::make_autoencoder(layers);
  const double before = liestack::squared_error(stack, data.test.images);
  fine_tune_stack(stack, data.train, run.settings(), run.stages());
  if (!run.leads()) {
    return;
  }

  const double after = liestack::squared_error(stack, data.test.images);
  const double pca = pca_squared_error(data, code_size);
  fmt::print(
      "squared error per {} image: {:.3f} (before fine-tuning {:.3f}; PCA with {} components "
      "{:.3f})\n",
      data.test_name, after, before, code_size, pca);
  Outputs outputs = model_files(stack);
  outputs["reconstructions.png"] = file_of(draw_reconstructions(stack, data.test));
  if (code_size == 2) {
    outputs["map.png"] = file_of(draw_map(stack->encode(data.test.images), data.test));
  }
  run.finish(outputs, {{data.test_name + "_squared_error", after},
                       {data.test_name + "_squared_error_before_fine_tuning", before},
                       {"pca_squared_error", pca}});
}

} // namespace mnist
