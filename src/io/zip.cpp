#include "io/zip.h"

#include "support/checksum.h"
#include "support/fail.h"

#include <caffe2/serialize/inline_container.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

namespace liestack::detail {
namespace {

// The little-endian number of `size` bytes at `offset`.
uint64_t field(std::string_view bytes, size_t offset, size_t size) {
  uint64_t number = 0;
  while (size > 0) {
    number = (number << 8U) | static_cast<uint8_t>(bytes.at(offset + --size));
  }
  return number;
}

std::string read_at(std::istream& file, uint64_t offset, uint64_t size) {
  std::string bytes(size, '\0');
  TORCH_CHECK(file.seekg(offset).read(bytes.data(), size), "it ends early");
  return bytes;
}

// The names and CRCs in the zip's central directory, which torch's reader keeps to itself.
std::vector<std::pair<std::string, uint32_t>> directory_of(std::istream& file, uint64_t size) {
  const uint64_t tail_size = std::min<uint64_t>(size, 66'000); // The longest comment fits.
  const std::string tail = read_at(file, size - tail_size, tail_size);
  const size_t end = tail.rfind("PK\5\6");
  uint64_t length = field(tail, end + 12, 4);
  uint64_t offset = field(tail, end + 16, 4);
  if (offset == UINT32_MAX) { // Past 4 GiB.
    const std::string end64 = read_at(file, field(tail, end - 12, 8), 56);
    length = field(end64, 40, 8);
    offset = field(end64, 48, 8);
  }
  TORCH_CHECK(length <= size, "its directory is too long");
  const std::string directory = read_at(file, offset, length);

  std::vector<std::pair<std::string, uint32_t>> entries;
  for (size_t at = 0; at < directory.size();) {
    const uint64_t name_size = field(directory, at + 28, 2);
    const std::string name = directory.substr(at + 46, name_size);
    if (!name.ends_with('/')) {
      entries.emplace_back(name.substr(name.find('/') + 1), field(directory, at + 16, 4));
    }
    at += 46 + name_size + field(directory, at + 30, 2) + field(directory, at + 32, 2);
  }
  return entries;
}

} // namespace

bool read_records(const std::filesystem::path& path, const std::function<void(Record)>& take) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  TORCH_CHECK(!error, "cannot read ", path, ": ", error.message());
  std::ifstream file(path, std::ios::binary);
  TORCH_CHECK(file.is_open(), "cannot read ", path, ": ", std::strerror(errno));
  TORCH_CHECK(size >= 2, path, " is empty or cut short");
  TORCH_CHECK(read_at(file, 0, 2) == "PK", path,
              " is not a liestack checkpoint, nor any zip file of torch's");
  try {
    caffe2::serialize::PyTorchStreamReader reader(&file);
    const auto directory = directory_of(file, size);
    // Under set_crc32_options(False), torch writes one placeholder for all. Any of its files has
    // several parts that differ.
    const bool has_checksums =
        std::ranges::any_of(
            directory,
            [&](const auto& entry) { return entry.second != directory.front().second; }) ||
        directory.size() < 2;
    for (const auto& [name, expected] : directory) {
      auto [data, length] = reader.getRecord(name);
      if (has_checksums && checksum({static_cast<const char*>(data.get()), length}) != expected) {
        throw std::range_error(name);
      }
      take({name, std::move(data), length});
    }
    return has_checksums;
  } catch (const std::range_error& record) {
    fail(path, " is damaged: its part ", record.what(), " does not match its checksum");
  } catch (const std::exception&) {
    fail(path, " is cut short or damaged, or a zip file that torch did not write");
  }
}

} // namespace liestack::detail
