#pragma once

#include "data/finder.h"

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <string>

namespace mnist {

/// Images as rows of floats in [0, 1], and their labels.
struct Split {
  at::Tensor images, labels;
  int64_t height = 0;
  int64_t width = 0;

  [[nodiscard]] int64_t size() const { return labels.size(0); }
  [[nodiscard]] int64_t classes() const;
  [[nodiscard]] Split rows(int64_t begin, int64_t end) const;

  /// `count` random rows, with classes as even as the data allows.
  [[nodiscard]] Split balanced_sample(int64_t count, uint64_t seed) const;
};

struct Dataset {
  Split train, test;

  /// What `test` is: "test", or "validation".
  std::string test_name = "test";

  /// Of both parts, and at least 2.
  [[nodiscard]] int64_t classes() const;

  /// The training images alone, with their last sixth in place of the test set.
  [[nodiscard]] Dataset for_validation() const;
};

Split load_split(const SplitFiles& files, at::Device device = at::kCPU);

/// Reads both parts of the data set that `find_files` finds.
Dataset load_dataset(const std::filesystem::path& directory, const std::string& set,
                     at::Device device = at::kCPU);

} // namespace mnist
