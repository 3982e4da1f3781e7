#pragma once

#include "support/named_tensors.h"

#include <filesystem>

namespace liestack::detail {

using NamedText = std::map<std::string, std::string>;

/// What every liestack file holds.
struct Archive {
  /// "stack", "weights" or "snapshot".
  std::string content;
  NamedText text;
  NamedTensors tensors;
};

void write_archive(const Archive& archive, const std::filesystem::path& path);

/// Throws, naming `path`, unless the file is whole, of a known version and one of `contents`. A
/// plain dictionary of tensors counts as "weights".
Archive read_archive(const std::filesystem::path& path,
                     std::initializer_list<std::string_view> contents);

} // namespace liestack::detail
