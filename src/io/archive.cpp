#include "io/archive.h"

#include "liestack/io/atomic_write.h"
#include "support/checksum.h"

#include <torch/csrc/jit/serialization/pickle.h>

#include <fstream>

namespace liestack::detail {
namespace {

constexpr int64_t kFormatVersion = 1;

std::vector<char> read_bytes(const std::filesystem::path& path) {
  std::error_code error;
  const auto size = std::filesystem::file_size(path, error);
  TORCH_CHECK(!error, "cannot read ", path, ": ", error.message());
  std::vector<char> bytes(size);
  std::ifstream file(path, std::ios::binary);
  TORCH_CHECK(file.read(bytes.data(), std::ssize(bytes)), "cannot read ", path);
  return bytes;
}

// Torch's reader skips the zip's own checksums.
int64_t checksum_of(const NamedTensors& tensors) {
  uint64_t total = 0;
  for (const auto& [name, tensor] : tensors) {
    total += checksum(tensor);
  }
  return static_cast<int64_t>(total);
}

} // namespace

void write_archive(const Archive& archive, const std::filesystem::path& path) {
  c10::Dict<std::string, std::string> text;
  for (const auto& [name, value] : archive.text) {
    text.insert(name, value);
  }
  c10::Dict<std::string, at::Tensor> tensors;
  for (const auto& [name, tensor] : archive.tensors) {
    // A view would be saved with all of its storage.
    tensors.insert(name, tensor.detach().to(at::kCPU, tensor.scalar_type(), false, /*copy=*/true));
  }
  c10::impl::GenericDict root(c10::StringType::get(), c10::AnyType::get());
  root.insert("liestack_version", kFormatVersion);
  root.insert("content", archive.content);
  root.insert("text", text);
  root.insert("tensors", tensors);
  root.insert("checksum", checksum_of(archive.tensors));
  const std::vector<char> bytes = torch::jit::pickle_save(root);
  write_atomically(path, {bytes.data(), bytes.size()});
}

Archive read_archive(const std::filesystem::path& path,
                     std::initializer_list<std::string_view> contents) {
  const std::vector<char> bytes = read_bytes(path);
  Archive archive;
  int64_t version = 0;
  try {
    const auto root = torch::jit::pickle_load(bytes).toGenericDict();
    version = root.at("liestack_version").toInt();
    if (version <= kFormatVersion) {
      archive.content = root.at("content").toStringRef();
      for (const auto& item : root.at("text").toGenericDict()) {
        archive.text[item.key().toStringRef()] = item.value().toStringRef();
      }
      for (const auto& item : root.at("tensors").toGenericDict()) {
        archive.tensors[item.key().toStringRef()] = item.value().toTensor();
      }
      TORCH_CHECK(root.at("checksum").toInt() == checksum_of(archive.tensors));
    }
  } catch (const std::exception&) {
    TORCH_CHECK(false, path, " is cut short, damaged or not a liestack checkpoint");
  }
  TORCH_CHECK(version <= kFormatVersion, path, " has format version ", version,
              ", and this liestack reads up to ", kFormatVersion, ": upgrade liestack");
  TORCH_CHECK(std::ranges::count(contents, archive.content) > 0, path, " holds \"", archive.content,
              "\", not \"", *contents.begin(), "\"");
  return archive;
}

} // namespace liestack::detail
