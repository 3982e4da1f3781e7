#pragma once

#include "backend/cpu/parallel.h"
#include "backend/cpu/processor.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstdint>

namespace liestack::detail {

/// Code compiled for one instruction set, whose vectors have this many bytes. `run` compiles
/// `work`, and all that it calls, for that set.
template <int Bytes> struct Target {
  static constexpr int kBytes = Bytes;
  template <typename Work> static void run(const Work& work) { work(); }
};

#ifdef __x86_64__
template <> struct Target<32> {
  static constexpr int kBytes = 32;
  template <typename Work>
  [[gnu::target("avx2,fma"), gnu::flatten]] static void run(const Work& work) {
    work();
  }
};

template <> struct Target<64> {
  static constexpr int kBytes = 64;
  template <typename Work>
  [[gnu::target("avx2,fma,avx512f,avx512vl,avx512dq"), gnu::flatten]] static void run(
      const Work& work) {
    work();
  }
};
#endif

/// Calls `choose` with the `Target` of this CPU.
template <typename Choose> void with_target(const Choose& choose) {
#ifdef __x86_64__
  switch (processor().instructions) {
  case InstructionSet::Avx512:
    return choose(Target<64>());
  case InstructionSet::Avx2:
    return choose(Target<32>());
  default:
    break;
  }
#endif
  choose(Target<16>());
}

/// Runs a plain loop with the widest vectors of this CPU.
template <typename Loop> void vectorized(const Loop& loop) {
  with_target([&](auto target) { target.run(loop); });
}

/// Calls `body(i)` for i < `count`, vectorised and threaded. An item is about `elements` large and
/// is never split, so results do not depend on the number of threads.
template <typename Body> void for_each_item(int64_t count, int64_t elements, const Body& body) {
  constexpr int64_t kElementsPerThread = 65536;
  const int64_t grain = std::max<int64_t>(1, kElementsPerThread / std::max<int64_t>(1, elements));
  parallel_for(count, grain, [&](int64_t begin, int64_t end) {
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
  return processor().has_own_backends && tensor.is_cpu() && tensor.layout() == at::kStrided &&
         tensor.is_non_overlapping_and_dense() && !tensor.is_neg() &&
         (tensor.scalar_type() == at::kFloat || tensor.scalar_type() == at::kDouble);
}

/// Calls `kernel(T{})` with the element type of a plain tensor.
template <typename Kernel> auto with_element_type(const at::Tensor& tensor, const Kernel& kernel) {
  return tensor.scalar_type() == at::kFloat ? kernel(float{}) : kernel(double{});
}

} // namespace liestack::detail
