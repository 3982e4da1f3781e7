#pragma once

#include <torch/csrc/jit/api/module.h>
#include <torch/nn/module.h>

#include <filesystem>

namespace liestack::detail {

/// An empty TorchScript module in evaluation mode.
torch::jit::Module make_script_module(const std::string& type,
                                      const std::shared_ptr<torch::jit::CompilationUnit>& unit);

/// A TorchScript module that holds the tensors of `module`, which is how the tracer knows them.
torch::jit::Module mirror(const torch::nn::Module& module);

/// `module` as it comes back from a file, but with its own tensors, which need not be copied.
torch::jit::Module reloaded(const torch::jit::Module& module);

/// Saves `module`, after moving its tensors to the CPU so that any machine loads the file.
void write_script_module(const torch::jit::Module& module, const std::filesystem::path& path);

/// TorchScript, indented once, that raises "`subject` must be `rule`, got `value`" unless
/// `condition` holds. None of these may hold a user's text.
std::string requirement(const std::string& condition, const std::string& subject,
                        const std::string& rule, const std::string& value);

} // namespace liestack::detail
