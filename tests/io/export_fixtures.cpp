// Usage: export_fixtures FOLDER. Writes exported models, and what C++ computes with them, for
// test_python_export.py.
#include <liestack/liestack.h>
#include <torch/csrc/jit/serialization/pickle.h>
#include <torch/nn/modules/conv.h>

int main(int /*argc*/, char** argv) {
  const std::filesystem::path folder = argv[1];
  torch::manual_seed(0);
  const torch::Tensor rows = torch::rand({50, 16});
  const torch::Tensor images = rows.view({50, 1, 4, 4});
  const std::vector<liestack::AnyLayer> layers{liestack::RBM(16, 12),
                                               liestack::LieAutoencoder(12, 6)};
  liestack::pretrain(layers, rows);
  liestack::Stack stack = liestack::make_classifier(layers, 3);
  liestack::fine_tune(stack, rows, torch::arange(50) % 3);
  liestack::export_torchscript(stack, folder / "stack.pt");
  torch::nn::Conv2d conv(1, 2, 3);
  liestack::export_torchscript(conv, images.slice(0, 0, 2), folder / "traced.pt");

  const torch::NoGradGuard no_grad;
  const std::vector<char> bytes = torch::jit::pickle_save(
      std::tuple(rows, stack(rows), stack->encode(rows), images, conv(images)));
  liestack::write_atomically(folder / "expected.pt", {bytes.data(), bytes.size()});
}
