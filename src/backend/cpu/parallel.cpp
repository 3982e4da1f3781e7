#include "backend/cpu/parallel.h"

#include <ATen/EmptyTensor.h>
#include <ATen/TensorIterator.h>

namespace liestack::detail {

// A TensorIterator is the one way into LibTorch's threads that is compiled into LibTorch. It walks
// over a byte for each task, whose address says which task it is.
void run_tasks(int64_t count, c10::function_ref<void(int64_t)> task) {
  thread_local std::vector<std::unique_ptr<at::TensorIterator>> by_count;
  by_count.resize(std::max<size_t>(by_count.size(), count + 1));
  if (!by_count[count]) {
    by_count[count] = std::make_unique<at::TensorIterator>(
        at::TensorIteratorConfig()
            .add_owned_input(at::detail::empty_cpu({count}, at::kByte))
            .build());
  }
  at::TensorIterator& bytes = *by_count[count];
  const auto* const first = static_cast<const char*>(bytes.data_ptr(0));
  bytes.for_each(
      [&](char** addresses, const int64_t* /*strides*/, int64_t length, int64_t /*rows*/) {
        for (int64_t i = 0; i < length; ++i) {
          task(addresses[0] - first + i);
        }
      },
      /*grain_size=*/1);
}

} // namespace liestack::detail
