#include "data/idx.h"

#include <ATen/ops/from_blob.h>
#include <zlib.h>

#include <cstring>
#include <memory>
#include <utility>
#include <vector>

namespace mnist {
namespace {

constexpr int64_t kMostIdxBytes = int64_t{1} << 30;
constexpr uint8_t kUnsignedByteType = 8;
constexpr uint8_t kInt32Type = 12;

class IdxStream {
 public:
  // zlib passes a file that is not gzipped through as it is.
  explicit IdxStream(const std::filesystem::path& path)
      : path_(path), file_(gzopen(path.c_str(), "rb"), gzclose) {
    TORCH_CHECK(file_ != nullptr, "cannot open ", path, ": ", std::strerror(errno));
  }

  // Up to `count` bytes. Memory grows with what the file holds, not with what its header claims.
  std::vector<uint8_t> read(int64_t count) {
    constexpr int64_t kPiece = 1 << 20;
    std::vector<uint8_t> bytes;
    for (int got = 1; got > 0 && std::ssize(bytes) < count;) {
      const auto have = std::ssize(bytes);
      bytes.resize(std::min(count, have + kPiece));
      got = gzread(file_.get(), bytes.data() + have, bytes.size() - have);
      int status = Z_OK;
      gzerror(file_.get(), &status);
      TORCH_CHECK(status == Z_OK, path_, " is ", status == Z_BUF_ERROR ? "cut short" : "damaged",
                  ": its gzip data cannot be unpacked. Download it again");
      bytes.resize(have + got);
    }
    return bytes;
  }

 private:
  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

// Its bytes. Those of an integer, the highest first, make a last dimension of their own.
at::Tensor read_idx(const std::filesystem::path& path, int dimensions) {
  IdxStream stream(path);
  const std::vector<uint8_t> magic = stream.read(4);
  TORCH_CHECK(magic.size() == 4, path, " is empty or cut short. Download it again");
  TORCH_CHECK(magic[0] == 0 && magic[1] == 0, path, " is not an IDX file",
              std::ranges::count(magic, '<') > 0 ? " but a web page" : "", ". Download it again");
  const bool is_label_table = dimensions == 1 && magic[2] == kInt32Type && magic[3] == 2;
  dimensions += is_label_table ? 1 : 0;
  TORCH_CHECK(magic[2] == kUnsignedByteType || is_label_table, path, " holds IDX type ",
              int{magic[2]}, ", not unsigned bytes (type 8)");
  TORCH_CHECK(std::cmp_equal(magic[3], dimensions), path, " has ", int{magic[3]},
              " dimensions, not ", dimensions, ". Are images and labels swapped?");

  std::vector<int64_t> sizes;
  double total = 1;
  for (int i = 0; i < dimensions; ++i) {
    const std::vector<uint8_t> field = stream.read(4);
    TORCH_CHECK(field.size() == 4, path, " is cut short in its header. Download it again");
    sizes.push_back((int64_t{field[0]} << 24) | (field[1] << 16) | (field[2] << 8) | field[3]);
    total *= static_cast<double>(sizes.back());
  }
  if (is_label_table) {
    sizes.push_back(4);
    total *= 4;
  }
  TORCH_CHECK(total > 0, path, " holds no data: its header gives the shape ",
              at::IntArrayRef(sizes));
  TORCH_CHECK(total <= kMostIdxBytes, path, " claims the shape ", at::IntArrayRef(sizes),
              ", which is past the limit of 1 GiB. Is its header damaged?");

  const auto promised = static_cast<int64_t>(total);
  std::vector<uint8_t> bytes = stream.read(promised + 1);
  TORCH_CHECK(std::ssize(bytes) >= promised, path, " is cut short: it has ", bytes.size(),
              " of the ", promised, " bytes that its header promises. Download it again");
  TORCH_CHECK(std::ssize(bytes) == promised, path, " is longer than the shape ",
              at::IntArrayRef(sizes), " in its header");
  return at::from_blob(bytes.data(), sizes, at::kByte).clone();
}

} // namespace

at::Tensor read_images(const std::filesystem::path& path) {
  return read_idx(path, 3);
}

at::Tensor read_labels(const std::filesystem::path& path) {
  at::Tensor bytes = read_idx(path, 1);
  if (bytes.dim() == 1) {
    return bytes;
  }
  const at::Tensor classes = bytes.select(1, 0);
  TORCH_CHECK(!classes.slice(1, 0, 3).any().item<bool>(), path,
              " has a class outside 0 to 255 in its first column");
  return classes.select(1, 3);
}

} // namespace mnist
