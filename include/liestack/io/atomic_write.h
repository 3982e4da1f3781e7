#pragma once

#include <filesystem>
#include <string_view>

namespace liestack {

/// Replaces the file at `path` by `bytes`, wholly or not at all, and flushes it to the disk.
void write_atomically(const std::filesystem::path& path, std::string_view bytes);

} // namespace liestack
