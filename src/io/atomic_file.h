#pragma once

#include <filesystem>
#include <functional>
#include <system_error>

namespace liestack::detail {

/// A file that replaces the one at its path on `commit`, and otherwise leaves no trace.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// A function that appends bytes. It leaves errors to `commit`, because torch's zip writer calls
  /// it from C code and from a destructor.
  std::function<size_t(const void*, size_t)> writer();

  /// Flushes the file to the disk and moves it into place.
  void commit();

 private:
  void append(const char* bytes, size_t size);
  void check(bool done);

  std::filesystem::path path_, target_, partial_;
  int descriptor_ = -1;
  int64_t written_ = 0;
  int64_t flushing_ = 0;
  std::error_code error_;
};

} // namespace liestack::detail
