#pragma once

#include <liestack/nn/stack.h>

#include <filesystem>
#include <functional>

/// Files that `torch.jit.load` and `torch::jit::load` run without liestack. Writes are atomic.
namespace liestack {

/// Writes `stack` with the methods `forward` and `encode`, and `decode` for an autoencoder.
/// Centring and gains are included. Layer i's matrix is the parameter `layer<i>_weight`.
void export_torchscript(const Stack& stack, const std::filesystem::path& path);

/// Writes the trace of `forward`, which computes with the parameters and buffers of `module`, on
/// the `example` input, in evaluation mode.
///
/// A trace records one path through the code, and any size taken as a number. So the file is first
/// run against `forward` at a second batch size (dimension 0), and refused if it differs.
void export_torchscript(torch::nn::Module& module,
                        const std::function<torch::Tensor(const torch::Tensor&)>& forward,
                        const torch::Tensor& example, const std::filesystem::path& path);

/// The same for a module, held by a `ModuleHolder` or a pointer, whose `forward` maps one tensor to
/// one tensor.
template <typename Holder>
void export_torchscript(Holder module, const torch::Tensor& example,
                        const std::filesystem::path& path) {
  export_torchscript(
      *module, [&](const torch::Tensor& input) { return module->forward(input); }, example, path);
}

} // namespace liestack
