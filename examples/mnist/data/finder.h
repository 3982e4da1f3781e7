#pragma once

#include <filesystem>
#include <string>

namespace mnist {

/// The IDX files of one part of a data set.
struct SplitFiles {
  std::filesystem::path images, labels;
};

/// The files of the `part` "train" or "test" of the data set in `folder`, or in the nearest folders
/// below it. If there are several sets, `set` must name one.
SplitFiles find_files(const std::filesystem::path& folder, const std::string& set,
                      const std::string& part);

} // namespace mnist
