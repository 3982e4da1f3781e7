#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <set>
#include <vector>

namespace torch::jit {
struct Value;
} // namespace torch::jit

namespace liestack::detail {

/// Finds C++ code that may write to a computed tensor behind the tracer's back, through a pointer
/// or `data()`. Between operations such memory is copy-on-write with no other owner. That copies
/// nothing, and ends when anyone asks for a mutable pointer.
class WriteWatch {
 public:
  WriteWatch() = default;
  WriteWatch(const WriteWatch&) = delete;
  WriteWatch& operator=(const WriteWatch&) = delete;
  ~WriteWatch();

  /// Whether the trace may have wrong values for one of `tensors`, which are about to be used.
  [[nodiscard]] bool finds_stale(const std::vector<at::Tensor>& tensors);

  /// After an operation. The results of stale operands `are_stale` too.
  void watch(const std::vector<at::Tensor>& operands, const std::vector<at::Tensor>& results,
             bool are_stale);

 private:
  struct Memory {
    /// Keeps the address from being used again, but not the data.
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    std::vector<const torch::jit::Value*> values;
    bool is_armed = false;
  };

  std::map<const c10::StorageImpl*, Memory> memories_;
  std::set<const torch::jit::Value*> stale_;
};

} // namespace liestack::detail
