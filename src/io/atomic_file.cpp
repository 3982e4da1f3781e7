#include "io/atomic_file.h"

#include "liestack/io/atomic_write.h"

#include <c10/util/Exception.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>

namespace liestack {
namespace detail {
namespace {

namespace fs = std::filesystem;

// Where a chain of symbolic links ends, whether or not a file is there yet.
fs::path end_of_links(const fs::path& path) {
  constexpr int kMostLinks = 40;
  fs::path target = path;
  std::error_code absent;
  for (int links = 0; fs::is_symlink(target, absent); ++links) {
    TORCH_CHECK(links < kMostLinks, "cannot write ", path, ": its symbolic links form a loop");
    target = target.parent_path() / fs::read_symlink(target);
  }
  return target;
}

} // namespace

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)), target_(end_of_links(path_)) {
  struct stat earlier{};
  const bool replaces = stat(target_.c_str(), &earlier) == 0;
  TORCH_CHECK(!replaces || S_ISREG(earlier.st_mode), "cannot write ", path_,
              ": it exists and is not a regular file");
  static std::atomic<int> writes = 0;
  partial_ = c10::str(target_.string(), ".", getpid(), "-", writes++, ".partial");
  descriptor_ = open(partial_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  check(descriptor_ >= 0);
  if (replaces && fchmod(descriptor_, earlier.st_mode) != 0) {
    error_.assign(errno, std::generic_category());
  }
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  std::remove(partial_.c_str());
}

void AtomicFile::check(bool done) {
  if (!done && !error_) {
    error_.assign(errno, std::generic_category());
  }
  TORCH_CHECK(!error_, "cannot write ", path_, ": ", error_.message());
}

void AtomicFile::append(const char* bytes, size_t size) {
  constexpr int64_t kPiece = 2 << 20;
  for (const char* end = bytes + size; bytes < end && !error_;) {
    const ssize_t count = write(descriptor_, bytes, std::min<int64_t>(end - bytes, kPiece));
    if (count >= 0) {
      bytes += count;
      written_ += count;
    } else if (errno != EINTR) {
      error_.assign(errno, std::generic_category());
    }
    if (written_ - flushing_ >= kPiece) {
#ifdef __linux__
      // The disk starts on this piece while the next is prepared, which shortens the last flush.
      sync_file_range(descriptor_, flushing_, written_ - flushing_, SYNC_FILE_RANGE_WRITE);
#endif
      flushing_ = written_;
    }
  }
}

std::function<size_t(const void*, size_t)> AtomicFile::writer() {
  return [this](const void* bytes, size_t size) {
    append(static_cast<const char*>(bytes), size);
    return size;
  };
}

void AtomicFile::commit() {
  check(!error_ && fsync(descriptor_) == 0 && std::rename(partial_.c_str(), target_.c_str()) == 0);

  // The rename lasts through a power cut only once its folder is flushed, where that can be done.
  if (const int folder = open(fs::absolute(target_).parent_path().c_str(), O_RDONLY); folder >= 0) {
    fsync(folder);
    close(folder);
  }
}

} // namespace detail

void write_atomically(const std::filesystem::path& path, std::string_view bytes) {
  detail::AtomicFile file(path);
  file.writer()(bytes.data(), bytes.size());
  file.commit();
}

} // namespace liestack
