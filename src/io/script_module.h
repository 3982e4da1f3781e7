#pragma once

#include <torch/csrc/jit/api/module.h>

#include <sstream>

namespace liestack::detail {

/// An empty TorchScript module in evaluation mode. Python needs the `training` attribute.
inline torch::jit::Module make_script_module(
    const std::string& type, const std::shared_ptr<torch::jit::CompilationUnit>& unit) {
  torch::jit::Module module(c10::QualifiedName("__torch__.liestack." + type), unit,
                            /*shouldMangle=*/true);
  module.register_attribute("training", c10::BoolType::get(), false);
  return module;
}

inline std::string bytes_of(const torch::jit::Module& module) {
  std::ostringstream stream;
  module.save(stream);
  return std::move(stream).str();
}

} // namespace liestack::detail
