#pragma once

#include "support/fixtures.h"

#include <torch/csrc/jit/serialization/pickle.h>
#include <torch/serialize.h>

namespace test {

/// A test of the files that a release wrote into a folder of tests/io.
class FilesOfARelease : public testing::Test {
 protected:
  explicit FilesOfARelease(const std::string& folder)
      : source_(std::filesystem::path(TESTS_DIRECTORY) / "io" / folder) {}

  /// A copy, since resuming writes to the file.
  [[nodiscard]] std::filesystem::path file(const std::string& name) const {
    write_file(folder_ / name, read_file(source_ / name));
    return folder_ / name;
  }

  /// What that release computed.
  [[nodiscard]] at::Tensor expected(const std::string& name) const {
    const std::string bytes = read_file(source_ / "expected.pt");
    return torch::jit::pickle_load({bytes.begin(), bytes.end()})
        .toGenericDict()
        .at(name)
        .toTensor();
  }

  void expect_optimizer_resumes(const std::string& name, torch::optim::Optimizer&& optimizer,
                                const std::function<void(torch::optim::Optimizer&)>& go_on) const {
    const std::vector<at::Tensor>& parameters = optimizer.param_groups().front().params();
    for (size_t i = 0; i < parameters.size(); ++i) {
      parameters[i].copy_(expected(c10::str(name, "/saved/", i)));
    }
    check_intact(file(name + ".pt"));
    torch::load(optimizer, file(name + ".pt"));
    go_on(optimizer);
    for (size_t i = 0; i < parameters.size(); ++i) {
      EXPECT_THAT(parameters[i], IsNear(expected(c10::str(name, "/resumed/", i)), 1e-6))
          << name << i;
    }
  }

 private:
  std::filesystem::path source_;
  TemporaryFolder folder_;
};

} // namespace test
