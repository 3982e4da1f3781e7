#include "commands/commands.h"
#include "data/dataset.h"
#include "run/cluster.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <liestack/liestack.h>
#include <torch/csrc/jit/serialization/import.h>

#include <span>

namespace mnist {
namespace {

struct Model {
  std::function<at::Tensor(const at::Tensor&)> forward;
  bool reconstructs = false;
};

Model load_model(const std::filesystem::path& path, at::Device device) {
  liestack::check_intact(path);
  try {
    torch::jit::Module module = torch::jit::load(path.string(), device);
    return {
        [module](const at::Tensor& images) mutable { return module.forward({images}).toTensor(); },
        module.find_method("decode").has_value()};
  } catch (const std::exception&) {
    // Not TorchScript, so it is a saved stack, or load_stack says what is wrong with it.
    liestack::Stack stack = liestack::load_stack(path);
    stack->to(device, at::kFloat);
    return {[stack](const at::Tensor& images) { return stack->forward(images); },
            stack->kind() == liestack::StackKind::Autoencoder};
  }
}

void print_confusion(const at::Tensor& logits, const Split& test) {
  const int64_t classes = logits.size(1);
  const at::Tensor counts =
      (test.labels * classes + logits.argmax(1)).bincount({}, classes * classes).cpu();
  const at::Tensor names = at::arange(classes);
  const auto row = [&](const at::Tensor& numbers, int64_t index) {
    return fmt::format(
        "{:>6}",
        fmt::join(std::span(numbers.const_data_ptr<int64_t>() + (index * classes), classes), ""));
  };
  fmt::print("rows: true label; columns: predicted\n{:>5}{}\n", "", row(names, 0));
  for (int64_t label = 0; label < classes; ++label) {
    fmt::print("{:>5}{}\n", label, row(counts, label));
  }
  const auto right = counts.view({classes, classes}).trace().item<int64_t>();
  fmt::print("test accuracy: {:.2f}% ({} errors in {})\n",
             100 * static_cast<double>(right) / static_cast<double>(test.size()),
             test.size() - right, test.size());
}

} // namespace

void evaluate(const std::filesystem::path& model, const Places& places) {
  const at::Device device = usable_device(places.device);
  const auto [forward, reconstructs] = load_model(model, device);
  const Split test = load_split(find_files(places.data, places.set, "test"), device);
  at::Tensor outputs;
  try {
    outputs = liestack::map_rows(test.images, forward);
  } catch (const std::exception&) {
    TORCH_CHECK(false, model, " does not run on images of ", test.images.size(1), " pixels");
  }
  if (reconstructs) {
    fmt::print("squared error per test image: {:.3f}\n",
               (outputs - test.images).square().sum(1).mean().item<double>());
    return;
  }
  TORCH_CHECK(outputs.dim() == 2 && outputs.size(1) >= test.classes(), model,
              " gives outputs of shape ", outputs.sizes(), ", but the labels need ", test.classes(),
              " classes");
  print_confusion(outputs, test);
}

} // namespace mnist
