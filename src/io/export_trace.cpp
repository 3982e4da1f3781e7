#include "io/script_module.h"
#include "liestack/io/atomic_write.h"
#include "liestack/io/torchscript.h"
#include "stiefel/matrices.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/frontend/tracer.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/utils.h>

#include <cmath>
#include <set>

namespace liestack {
namespace {

using Forward = std::function<torch::Tensor(const torch::Tensor&)>;

// Names go into TorchScript source, so they may hold neither syntax nor a reserved word.
std::string attribute_name(std::string name, const torch::jit::Module& owner) {
  static const std::set<std::string_view> reserved{
      "and",   "as",   "assert", "break", "class",    "continue", "def",  "del",   "elif",
      "else",  "for",  "global", "if",    "in",       "is",       "not",  "or",    "pass",
      "raise", "with", "return", "while", "None",     "NoneType", "True", "False", "import",
      "from",  "self", "lambda", "try",   "Ellipsis", "forward"};
  std::ranges::replace_if(
      name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  while (reserved.contains(name) || name.ends_with("__") || owner.hasattr(name)) {
    name += "_0";
  }
  return name;
}

// A TorchScript module that holds the same tensors, which is how the tracer knows them.
torch::jit::Module mirror(const torch::nn::Module& module,
                          const std::shared_ptr<torch::jit::CompilationUnit>& unit) {
  torch::jit::Module copy = detail::make_script_module("Traced", unit);
  for (const auto& item : module.named_parameters(/*recurse=*/false)) {
    if (item.value().defined()) {
      copy.register_parameter(attribute_name(item.key(), copy), item.value(), /*is_buffer=*/false);
    }
  }
  for (const auto& item : module.named_buffers(/*recurse=*/false)) {
    if (item.value().defined()) {
      copy.register_buffer(attribute_name(item.key(), copy), item.value());
    }
  }
  for (const auto& item : module.named_children()) {
    copy.register_module(attribute_name(item.key(), copy), mirror(*item.value(), unit));
  }
  return copy;
}

torch::jit::Module trace(const torch::nn::Module& module, const Forward& forward,
                         const torch::Tensor& example) {
  const auto unit = std::make_shared<torch::jit::CompilationUnit>();
  torch::jit::Module traced = mirror(module, unit);
  const auto run = [&](const torch::jit::Stack& inputs) {
    return torch::jit::Stack{forward(inputs.front().toTensor())};
  };
  const auto state = torch::jit::tracer::trace(
                         {example.detach().clone()}, run, [](const torch::Tensor&) { return ""; },
                         /*strict=*/true, /*force_outplace=*/false, &traced)
                         .first;
  traced.type()->addMethod(
      unit->create_function(traced.type()->annotation_str() + ".forward", state->graph));
  return traced;
}

// How the traced module differs from `forward` on `input`; empty if it does not.
std::string difference(torch::jit::Module& traced, const Forward& forward,
                       const torch::Tensor& input) {
  const torch::Tensor expected = forward(input.clone());
  torch::Tensor actual;
  try {
    actual = traced.forward({input.clone()}).toTensor();
  } catch (const std::exception&) {
    return "it fails";
  }
  if (actual.sizes() != expected.sizes()) {
    return c10::str("it gives shape ", actual.sizes(), ", not ", expected.sizes());
  }
  const bool inexact = expected.is_floating_point() || expected.is_complex();
  const double tolerance =
      inexact ? std::max(1e-5, 4 * detail::epsilon(expected.scalar_type())) : 0;
  const double scale = inexact ? expected.abs().nan_to_num(0, 0).max().item<double>() : 0;
  return actual.allclose(expected, 0, tolerance * scale, /*equal_nan=*/true) ? ""
                                                                             : "its values differ";
}

} // namespace

void export_torchscript(torch::nn::Module& module, const Forward& forward,
                        const torch::Tensor& example, const std::filesystem::path& path) {
  TORCH_CHECK(example.dim() >= 1 && example.size(0) >= 1,
              "example must be a batch of at least one input, got shape ", example.sizes());
  std::vector<std::pair<torch::nn::Module*, bool>> modes{{&module, module.is_training()}};
  for (const auto& child : module.modules(/*include_self=*/false)) {
    modes.emplace_back(child.get(), child->is_training());
  }
  const auto restore_modes = c10::make_scope_exit([&] {
    for (const auto& [each, training] : modes) {
      each->train(training); // Parents come first, so that each child has the last word.
    }
  });
  module.eval();
  const torch::NoGradGuard no_grad;

  const std::string bytes = detail::bytes_of(trace(module, forward, example));
  std::istringstream stream(bytes);
  torch::jit::Module loaded = torch::jit::load(stream);
  const int64_t rows = example.size(0);
  for (const int64_t size : {rows, (2 * rows) + 1}) {
    const torch::Tensor order = torch::arange(size, example.options().dtype(torch::kLong)).flip(0);
    torch::Tensor input = example.index_select(0, order % rows);
    if (size != rows && input.is_floating_point()) {
      input.mul_(0.75); // Other values too, to catch one that the trace has fixed.
    }
    const std::string fault = difference(loaded, forward, input);
    TORCH_CHECK(fault.empty(), "the trace does not match the module at batch size ", size, ": ",
                fault,
                ". A trace fixes sizes, branches and values that C++ reads as numbers: "
                "write x.flatten(1) for x.view({x.size(0), -1}), for example. Nothing was written");
  }
  write_atomically(path, bytes);
}

} // namespace liestack
