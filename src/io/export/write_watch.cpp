#include "io/export/write_watch.h"

#include <ATen/TracerMode.h>
#include <c10/core/impl/COW.h>
#include <torch/csrc/jit/frontend/tracer.h>

#include <algorithm>
#include <utility>

namespace liestack::detail {
namespace {

// Null if it has none.
c10::StorageImpl* storage_under(const at::Tensor& tensor) {
  return tensor.has_storage() ? tensor.storage().unsafeGetStorageImpl() : nullptr;
}

// Null if the running trace does not know it.
const torch::jit::Value* traced_value_of(const at::Tensor& tensor) {
  const auto& state = torch::jit::tracer::getTracingState();
  return state && state->hasValue(tensor) ? state->getValue(tensor) : nullptr;
}

// Returns whether it was still copy-on-write. Kernels must not meet that in their parallel loops.
bool end_copy_on_write(c10::StorageImpl& storage) {
  const bool was_untouched = c10::impl::cow::is_cow_data_ptr(storage.data_ptr());
  storage.mutable_data();
  return was_untouched;
}

} // namespace

WriteWatch::~WriteWatch() {
  for (const auto& [address, memory] : memories_) {
    if (const auto storage = memory.storage.lock(); storage && memory.is_armed) {
      end_copy_on_write(*storage);
    }
  }
}

bool WriteWatch::finds_stale(const std::vector<at::Tensor>& tensors) {
  if (!at::tracer::impl::is_dispatch_enabled()) {
    return false;
  }
  for (const at::Tensor& tensor : tensors) {
    if (const auto found = memories_.find(storage_under(tensor)); found != memories_.end()) {
      Memory& memory = found->second;
      const bool gave_a_pointer =
          std::exchange(memory.is_armed, false) && !end_copy_on_write(*storage_under(tensor));
      if (gave_a_pointer || traced_value_of(tensor) == nullptr) {
        stale_.insert(memory.values.begin(), memory.values.end());
      }
    }
  }
  return !stale_.empty() && std::ranges::any_of(tensors, [&](const at::Tensor& tensor) {
    return stale_.contains(traced_value_of(tensor));
  });
}

void WriteWatch::watch(const std::vector<at::Tensor>& operands,
                       const std::vector<at::Tensor>& results, bool are_stale) {
  if (!at::tracer::impl::is_dispatch_enabled()) {
    return;
  }
  const auto arm = [&](const at::Tensor& tensor) {
    const auto found = memories_.find(storage_under(tensor));
    if (found == memories_.end()) {
      return;
    }
    Memory& memory = found->second;
    memory.is_armed =
        memory.is_armed || c10::impl::cow::lazy_clone_storage(*storage_under(tensor)) != nullptr;
    if (const torch::jit::Value* value = traced_value_of(tensor)) {
      memory.values.push_back(value);
    }
  };
  for (const at::Tensor& result : results) {
    const c10::StorageImpl* storage = storage_under(result);
    if (storage != nullptr && storage->nbytes() > 0 &&
        std::ranges::count(operands, storage, storage_under) == 0) {
      memories_.try_emplace(storage, Memory{result.storage().getWeakStorageImpl(), {}});
    }
    if (const torch::jit::Value* value = are_stale ? traced_value_of(result) : nullptr) {
      stale_.insert(value);
    }
  }
  std::ranges::for_each(operands, arm);
  std::ranges::for_each(results, arm);
}

} // namespace liestack::detail
