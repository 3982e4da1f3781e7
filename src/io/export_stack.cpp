#include "io/script_module.h"
#include "liestack/io/atomic_write.h"
#include "liestack/io/torchscript.h"

#include <fmt/format.h>

namespace liestack {
namespace {

// The TorchScript for `DenseImpl::forward`, whose tensors are named `prefix`_weight and so on.
std::string source_of(const Dense& layer, const std::string& prefix) {
  std::string source;
  const auto assign = [&](const std::string& value) { source += fmt::format("  x = {}\n", value); };
  const Activation inverted = layer->input_activation;
  if (inverted == Activation::Sigmoid || inverted == Activation::Tanh) {
    assign(inverted == Activation::Sigmoid ? "torch.logit(torch.clamp(x, 0., 1.))"
                                           : "torch.atanh(torch.clamp(x, -1., 1.))");
    assign(fmt::format("torch.clamp(x, -{0}, {0})", kLargestInverse));
  }
  if (layer->centre.defined()) {
    assign(fmt::format("x - self.{}_centre", prefix));
  }
  if (layer->gain.defined()) {
    assign(fmt::format("torch.linear(x, self.{}_weight)", prefix));
    assign(fmt::format("torch.addcmul(self.{0}_bias, x, self.{0}_gain)", prefix));
  } else {
    assign(fmt::format("torch.linear(x, self.{0}_weight, self.{0}_bias)", prefix));
  }
  if (layer->activation != Activation::Identity) {
    assign(fmt::format("torch.{}(x)", name_of(layer->activation)));
  }
  return source;
}

} // namespace

void export_torchscript(const Stack& stack, const std::filesystem::path& path) {
  torch::jit::Module module =
      detail::make_script_module("Stack", std::make_shared<torch::jit::CompilationUnit>());
  std::string encoder;
  std::string rest;
  for (size_t i = 0; i < stack->layers().size(); ++i) {
    const Dense& layer = stack->layers()[i];
    const std::string prefix = fmt::format("layer{}", i);
    for (const auto& item : layer->named_parameters()) {
      module.register_parameter(prefix + "_" + item.key(),
                                item.value().detach().cpu().requires_grad_(), /*is_buffer=*/false);
    }
    for (const auto& item : layer->named_buffers()) {
      module.register_buffer(prefix + "_" + item.key(), item.value().cpu());
    }
    (i < stack->depth() ? encoder : rest) += source_of(layer, prefix);
  }
  const auto define = [&](const char* method, const std::string& body) {
    module.define(fmt::format("def {}(self, x: Tensor) -> Tensor:\n{}  return x\n", method, body));
  };
  define("encode", encoder);
  define("forward", encoder + rest);
  if (stack->kind() == StackKind::Autoencoder) {
    define("decode", rest);
  }
  write_atomically(path, detail::bytes_of(module));
}

} // namespace liestack
