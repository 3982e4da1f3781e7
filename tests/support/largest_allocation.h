#pragma once

#include <c10/core/CPUAllocator.h>
#include <c10/util/ThreadLocalDebugInfo.h>

#include <algorithm>

namespace test {

/// The largest CPU tensor that this thread allocates while it lives.
class LargestAllocation {
 public:
  [[nodiscard]] int64_t bytes() const { return watch_->bytes; }

 private:
  struct Watch : c10::MemoryReportingInfoBase {
    void reportMemoryUsage(void* /*address*/, int64_t size, size_t /*total*/, size_t /*reserved*/,
                           c10::Device /*device*/) override {
      bytes = std::max(bytes, size);
    }
    [[nodiscard]] bool memoryProfilingEnabled() const override { return true; }

    int64_t bytes = 0;
  };

  std::shared_ptr<Watch> watch_ = std::make_shared<Watch>();
  c10::DebugInfoGuard guard_{c10::DebugInfoKind::PROFILER_STATE, watch_};
};

} // namespace test
