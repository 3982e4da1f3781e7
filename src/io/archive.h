#pragma once

#include "support/named_tensors.h"

#include <filesystem>

namespace liestack::detail {

/// What every liestack file holds.
struct Archive {
  /// "stack", "weights" or "snapshot".
  std::string content;
  std::map<std::string, std::string> text;
  NamedTensors tensors;
};

void write_archive(const Archive& archive, const std::filesystem::path& path);

/// Throws, naming `path`, unless the file is whole, of a known version and one of `contents`.
Archive read_archive(const std::filesystem::path& path,
                     std::initializer_list<std::string_view> contents);

} // namespace liestack::detail
