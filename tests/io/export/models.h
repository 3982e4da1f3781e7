#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace test {

/// A model that the C++ and the Python tests both export and run.
struct ExportModel {
  /// Writes the file, from an example of batch 2 and length 3.
  std::function<void(const std::filesystem::path&)> write;

  /// Random arguments of that batch size and length.
  std::function<std::vector<c10::IValue>(int64_t batch, int64_t length)> arguments;

  /// The tensors that the C++ model gives for them.
  std::function<std::vector<at::Tensor>(const std::vector<c10::IValue>&)> outputs;
};

std::vector<std::string> export_model_names();
ExportModel make_export_model(const std::string& name);

/// Batch sizes and lengths other than the example's.
constexpr std::pair<int64_t, int64_t> kOtherSizes[]{{1, 1}, {1, 9}, {7, 1},
                                                    {3, 2}, {4, 4}, {21, 37}};

} // namespace test
