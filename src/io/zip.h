#pragma once

#include <c10/core/Allocator.h>

#include <filesystem>
#include <functional>
#include <string>

namespace liestack::detail {

/// One file inside one of torch's zip files, without the folder that they all share.
struct Record {
  std::string name;
  c10::DataPtr data;
  size_t size = 0;
};

/// Hands each record of the file at `path` to `take`, once it has matched its CRC. Torch's own
/// reader skips that check. It returns false for a file that was written without CRCs, and so was
/// not checked.
bool read_records(const std::filesystem::path& path, const std::function<void(Record)>& take);

} // namespace liestack::detail
