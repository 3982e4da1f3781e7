#include "io/export/script_module.h"

#include "io/atomic_file.h"

#include <torch/csrc/jit/serialization/export.h>
#include <torch/csrc/jit/serialization/import.h>

#include <set>
#include <sstream>

namespace liestack::detail {
namespace {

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

torch::jit::Module mirror_in(const std::shared_ptr<torch::jit::CompilationUnit>& unit,
                             const torch::nn::Module& module) {
  torch::jit::Module copy = make_script_module("Traced", unit);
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
    copy.register_module(attribute_name(item.key(), copy), mirror_in(unit, *item.value()));
  }
  return copy;
}

void replace_tensors(const torch::jit::Module& module,
                     const std::function<at::Tensor(const at::Tensor&)>& replacement) {
  for (torch::jit::Module each : module.modules()) {
    for (const auto& [name, value] : each.named_attributes(/*recurse=*/false)) {
      if (value.isTensor()) {
        each.setattr(name, replacement(value.toTensor()));
      }
    }
  }
}

} // namespace

torch::jit::Module make_script_module(const std::string& type,
                                      const std::shared_ptr<torch::jit::CompilationUnit>& unit) {
  torch::jit::Module module(c10::QualifiedName("__torch__.liestack." + type), unit,
                            /*shouldMangle=*/true);
  module.register_attribute("training", c10::BoolType::get(), false); // Python needs it.
  return module;
}

torch::jit::Module mirror(const torch::nn::Module& module) {
  return mirror_in(std::make_shared<torch::jit::CompilationUnit>(), module);
}

torch::jit::Module reloaded(const torch::jit::Module& module) {
  std::vector<at::Tensor> tensors;
  replace_tensors(module, [&](const at::Tensor& tensor) {
    tensors.push_back(tensor);
    return at::scalar_tensor(std::ssize(tensors) - 1, at::kLong);
  });
  std::stringstream file;
  module.save(file);
  torch::jit::Module loaded = torch::jit::load(file);
  for (const torch::jit::Module& each : {module, loaded}) {
    replace_tensors(each, [&](const at::Tensor& index) { return tensors[index.item<int64_t>()]; });
  }
  return loaded;
}

void write_script_module(const torch::jit::Module& module, const std::filesystem::path& path) {
  std::map<const void*, at::Tensor> moved; // So that tied weights stay tied.
  replace_tensors(module, [&](const at::Tensor& tensor) {
    at::Tensor& on_cpu = moved[tensor.unsafeGetTensorImpl()];
    if (!on_cpu.defined()) {
      on_cpu = tensor.detach().cpu().requires_grad_(tensor.requires_grad());
    }
    return on_cpu;
  });
  AtomicFile file(path);
  torch::jit::ExportModule(module, file.writer());
  file.commit();
}

std::string requirement(const std::string& condition, const std::string& subject,
                        const std::string& rule, const std::string& value) {
  return c10::str("  assert ", condition, ", '", subject, " must be ", rule, ", got {}'.format(",
                  value, ")\n");
}

} // namespace liestack::detail
