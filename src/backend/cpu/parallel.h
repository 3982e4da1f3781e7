#pragma once

#include <ATen/Parallel.h>
#include <c10/util/FunctionRef.h>

namespace liestack::detail {

/// Calls `task(i)` for each i < `count`, on LibTorch's own threads.
void run_tasks(int64_t count, c10::function_ref<void(int64_t)> task);

/// How many threads would share `size` items, if each takes at least `grain`.
inline int64_t threads_for(int64_t size, int64_t grain) {
  return size <= grain || at::in_parallel_region()
             ? 1
             : std::min<int64_t>(at::get_num_threads(), at::divup(size, grain));
}

/// As `at::parallel_for` over [0, `size`). That is a template, which is serial without OpenMP, and
/// with it would start a second pool of threads wherever our compiler's OpenMP is not LibTorch's.
template <typename Body> void parallel_for(int64_t size, int64_t grain, const Body& body) {
  const int64_t threads = threads_for(size, grain);
  if (threads == 1) {
    body(0, size);
    return;
  }
  const int64_t share = at::divup(size, threads);
  run_tasks(at::divup(size, share),
            [&](int64_t task) { body(task * share, std::min(size, (task + 1) * share)); });
}

} // namespace liestack::detail
