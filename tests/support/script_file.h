#pragma once

#include "support/fixtures.h"

#include <torch/csrc/jit/serialization/import.h>

namespace test {

/// A test with a TorchScript file to write and to run.
class ScriptFile : public testing::Test {
 protected:
  using Forward = std::function<at::Tensor(const at::Tensor&)>;

  [[nodiscard]] c10::IValue call(const std::vector<c10::IValue>& arguments,
                                 const char* method = "forward") const {
    return torch::jit::load(file.string()).get_method(method)(arguments);
  }

  /// The last line of the error that the call raises, without the source above it.
  [[nodiscard]] std::string refusal(const std::vector<c10::IValue>& arguments,
                                    const char* method = "forward") const {
    try {
      static_cast<void>(call(arguments, method));
    } catch (const std::exception& error) {
      const std::string text = error.what();
      return text.substr(text.rfind("RuntimeError: "));
    }
    return "";
  }

  TemporaryFolder folder;
  std::filesystem::path file = folder / "model.pt";
};

} // namespace test
