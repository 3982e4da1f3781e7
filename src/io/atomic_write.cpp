#include "liestack/io/atomic_write.h"

#include <c10/util/Exception.h>
#include <c10/util/ScopeExit.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>

namespace liestack {

void write_atomically(const std::filesystem::path& path, std::string_view bytes) {
  namespace fs = std::filesystem;
  std::error_code error;
  const auto check = [&](bool done) {
    TORCH_CHECK(done, "cannot write ", path, ": ",
                (error ? error : std::error_code(errno, std::generic_category())).message());
  };
  const fs::path target = fs::weakly_canonical(path, error); // A symbolic link stays one.
  check(!error);
  const bool replaces = fs::exists(target);
  TORCH_CHECK(!replaces || fs::is_regular_file(target), "cannot write ", path,
              ": it exists and is not a regular file");

  static std::atomic<int> writes = 0;
  const fs::path partial = fmt::format("{}.{}-{}.partial", target.string(), getpid(), writes++);
  std::FILE* file = std::fopen(partial.c_str(), "wb");
  check(file != nullptr);
  const auto clean_up = c10::make_scope_exit([&] {
    std::fclose(file);
    std::remove(partial.c_str());
  });
  if (replaces) {
    fs::permissions(partial, fs::status(target).permissions(), error);
    check(!error);
  }
  check(std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() &&
        std::fflush(file) == 0 && fsync(fileno(file)) == 0 &&
        std::rename(partial.c_str(), target.c_str()) == 0);

  // The rename lasts through a power cut only once its folder is flushed, where that can be done.
  if (const int folder = open(fs::absolute(target).parent_path().c_str(), O_RDONLY); folder >= 0) {
    fsync(folder);
    close(folder);
  }
}

} // namespace liestack
