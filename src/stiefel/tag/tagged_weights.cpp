#include "stiefel/tag/tagged_weights.h"

#include <mutex>
#include <unordered_map>

namespace liestack::detail {
namespace {

using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

struct TaggedWeights {
  std::mutex mutex;
  std::unordered_map<uintptr_t, WeakTensor> by_address;
  size_t size_after_sweep = 0;
};

// Never destroyed, since a static model may outlive it, and Python's tensors need an interpreter.
TaggedWeights& tagged_weights() {
  static auto* const weights = new TaggedWeights;
  return *weights;
}

} // namespace

void remember_tagged(const at::Tensor& weight) {
  auto& [mutex, by_address, size_after_sweep] = tagged_weights();
  const std::scoped_lock lock(mutex);
  by_address.emplace(reinterpret_cast<uintptr_t>(weight.unsafeGetTensorImpl()),
                     weight.getIntrusivePtr());
  if (by_address.size() > 2 * size_after_sweep) {
    std::erase_if(by_address, [](const auto& each) { return each.second.expired(); });
    size_after_sweep = by_address.size();
  }
}

std::vector<at::Tensor> remembered_weights() {
  // Holding a Python tensor may wait for the GIL, which must not happen under the mutex.
  std::vector<WeakTensor> all;
  {
    const std::scoped_lock lock(tagged_weights().mutex);
    for (const auto& [address, weak] : tagged_weights().by_address) {
      all.push_back(weak);
    }
  }
  std::vector<at::Tensor> alive;
  for (const WeakTensor& weak : all) {
    if (auto held = weak.lock()) {
      alive.emplace_back(std::move(held));
    }
  }
  return alive;
}

} // namespace liestack::detail
