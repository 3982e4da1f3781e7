#include "data/dataset.h"
#include "data/idx.h"
#include "support/fixtures.h"

#include <sys/resource.h>
#include <zlib.h>

#include <random>

namespace {

std::string idx_bytes(const std::vector<uint32_t>& sizes, size_t values) {
  std::string bytes{0, 0, 8, static_cast<char>(sizes.size())};
  for (const uint32_t size : sizes) {
    for (const uint32_t shift : {24, 16, 8, 0}) {
      bytes += static_cast<char>(size >> shift);
    }
  }
  for (size_t i = 0; i < values; ++i) {
    bytes += static_cast<char>(i * 7);
  }
  return bytes;
}

mnist::Split training_split(const std::filesystem::path& folder) {
  return mnist::load_split(mnist::find_files(folder, "", "train"));
}

class Idx : public testing::Test {
 protected:
  [[nodiscard]] std::string gzipped(const std::string& bytes) const {
    gzFile packed = gzopen((folder / "packed").c_str(), "wb");
    gzwrite(packed, bytes.data(), bytes.size());
    gzclose(packed);
    return read_file(folder / "packed");
  }

  at::Tensor read(const std::string& bytes) const {
    write_file(folder / "images", bytes);
    return mnist::read_images(folder / "images");
  }

  TemporaryFolder folder;
  std::string images = idx_bytes({5, 3, 4}, 60);
};

TEST_F(Idx, EitherNameGzippedOrNotGivesTheSameData) {
  for (const std::string name :
       {"-idx3-ubyte", ".idx3-ubyte", "-idx3-ubyte.gz", ".idx3-ubyte.gz"}) {
    for (const bool packed : {false, true}) {
      const TemporaryFolder data;
      write_file(data / ("train-images" + name), packed ? gzipped(images) : images);
      write_file(data / "train-labels-idx1-ubyte", idx_bytes({5}, 5));
      const mnist::Split split = training_split(data.path());
      EXPECT_THAT(split.images, IsNear((at::arange(60) * 7 % 256).view({5, 12}) / 255.0, 1e-7));
      EXPECT_THAT(split.labels, IsBitEqual(at::arange(5) * 7));
      EXPECT_EQ(std::pair(split.height, split.width), std::pair(int64_t{3}, int64_t{4}));
    }
  }
}

TEST_F(Idx, ABadFileIsNamedWithItsCause) {
  EXPECT_ERROR(read(images.substr(0, 50)), "images\" is cut short: it has 34 of the 60 bytes");
  EXPECT_ERROR(read(gzipped(images).substr(0, 40)), "cut short");
  EXPECT_ERROR(read(gzipped(images).substr(0, gzipped(images).size() - 3)), "cut short");
  EXPECT_ERROR(read(""), "empty");
  EXPECT_ERROR(read(images + "x"), "longer");
  EXPECT_ERROR(read("<!DOCTYPE html><title>404</title>"), "a web page");
  EXPECT_ERROR(read(idx_bytes({5}, 5)), "swapped");
  EXPECT_ERROR(read(idx_bytes({0, 3, 4}, 0)), "no data");
  EXPECT_ERROR(read(idx_bytes({4'000'000'000, 4'000'000'000, 28}, 9)), "past the limit");

  write_file(folder / "train-images-idx3-ubyte", images);
  EXPECT_ERROR(training_split(folder.path()), "no file train-labels-idx1-ubyte");
  write_file(folder / "train-labels-idx1-ubyte", idx_bytes({4}, 4));
  EXPECT_ERROR(training_split(folder.path()), "has 4 labels");
}

// Limits the address space to what is in use plus `bytes`, while it lives.
class MemoryCap {
 public:
  explicit MemoryCap(rlim_t bytes) {
    getrlimit(RLIMIT_AS, &usual_);
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlimit capped{(pages * getpagesize()) + bytes, usual_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_AS, &capped), 0);
  }
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;
  ~MemoryCap() { setrlimit(RLIMIT_AS, &usual_); }

 private:
  rlimit usual_{};
};

TEST_F(Idx, MutatedFilesGiveOnlyCleanErrorsWithinAMemoryCap) {
  const std::array originals{images, gzipped(images)};
  const MemoryCap cap(rlim_t{500} << 20U);
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed): the test must repeat.
  int refused = 0;
  for (int trial = 0; trial < 600; ++trial) {
    std::string bytes = originals.at(trial % 2);
    for (uint32_t changes = 1 + (random() % 3); changes > 0; --changes) {
      bytes[random() % (trial % 3 == 0 ? bytes.size() : 16)] = static_cast<char>(random());
    }
    bytes.resize(trial % 5 == 0 ? random() % (2 * bytes.size()) : bytes.size());
    try {
      EXPECT_EQ(read(bytes).numel(), trial % 2 == 0 ? std::ssize(bytes) - 16 : 60) << trial;
    } catch (const c10::Error& error) {
      EXPECT_THAT(error.msg(), testing::StartsWith("\"" + (folder / "images").string())) << trial;
      ++refused;
    }
  }
  EXPECT_GT(refused, 300);
  EXPECT_ERROR(read(idx_bytes({1000, 1000, 1000}, 9)), "cut short");
}

TEST(Dataset, ASampleOfLabelsIsEvenAcrossClasses) {
  const at::Tensor labels = at::arange(300).remainder(30).clamp_max(9);
  const mnist::Split sample = mnist::Split{labels.unsqueeze(1), labels}.balanced_sample(50, 0);
  EXPECT_THAT(sample.labels.bincount(), IsBitEqual(at::full({10}, 5, at::kLong)));
  EXPECT_THAT(sample.images.squeeze(), IsBitEqual(sample.labels));
}

} // namespace
