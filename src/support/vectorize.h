#pragma once

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstdint>

namespace liestack::detail {

#ifdef __x86_64__
template <typename Loop>
[[gnu::target("avx2,fma"), gnu::flatten]] void run_with_avx2(const Loop& loop) {
  loop();
}

template <typename Loop>
[[gnu::target("avx2,fma,avx512f,avx512vl,avx512dq"), gnu::flatten]] void run_with_avx512(
    const Loop& loop) {
  loop();
}
#endif

inline bool has_avx512() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
#else
  return false;
#endif
}

/// Runs a plain loop, compiled once per instruction set, with the widest vectors of this CPU.
template <typename Loop> void vectorized(const Loop& loop) {
#ifdef __x86_64__
  if (has_avx512()) {
    run_with_avx512(loop);
    return;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    run_with_avx2(loop);
    return;
  }
#endif
  loop();
}

/// Calls `body(i)` for i < `count`, vectorised and threaded. An item is about `elements` large and
/// is never split, so results do not depend on the number of threads.
template <typename Body> void for_each_item(int64_t count, int64_t elements, const Body& body) {
  constexpr int64_t kElementsPerThread = 65536;
  const int64_t grain = std::max<int64_t>(1, kElementsPerThread / std::max<int64_t>(1, elements));
  at::parallel_for(0, count, grain, [&](int64_t begin, int64_t end) {
    vectorized([&] {
      for (int64_t i = begin; i < end; ++i) {
        body(i);
      }
    });
  });
}

/// Calls `body(begin, end)` on pieces of [0, `size`) that fit the first-level cache.
template <typename Body> void for_each_chunk(int64_t size, const Body& body) {
  constexpr int64_t kChunk = 1024;
  for_each_item((size + kChunk - 1) / kChunk, kChunk,
                [&](int64_t i) { body(i * kChunk, std::min(size, (i + 1) * kChunk)); });
}

/// Whether plain loops can read `tensor`: gapless float32 or float64 in the CPU's memory.
inline bool is_plain(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.is_non_overlapping_and_dense() && !tensor.is_neg() &&
         (tensor.scalar_type() == at::kFloat || tensor.scalar_type() == at::kDouble);
}

/// Calls `kernel(T{})` with the element type of a plain tensor.
template <typename Kernel> auto with_element_type(const at::Tensor& tensor, const Kernel& kernel) {
  return tensor.scalar_type() == at::kFloat ? kernel(float{}) : kernel(double{});
}

} // namespace liestack::detail
