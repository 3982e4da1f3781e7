#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace liestack {
namespace detail {
struct Draw;
} // namespace detail

/// Random numbers without state: entry (row, column) is a hash of its position and a key. So a run
/// repeats exactly, whatever the threads, the device, the shards or the point where it resumed.
class Noise {
 public:
  /// Equal seeds give equal numbers.
  explicit Noise(uint64_t seed);

  /// Noise seeded from torch's default generator, which `torch::manual_seed` controls.
  static Noise from_torch();

  /// An independent stream, the same for the same `index`.
  [[nodiscard]] Noise fork(int64_t index) const;

  /// This stream as seen by a shard that starts at `row` of the whole batch.
  [[nodiscard]] Noise from_row(int64_t row) const;

  /// Uniform numbers strictly between 0 and 1, of the shape, type and device of `like`.
  [[nodiscard]] at::Tensor uniform_like(const at::Tensor& like) const;

  /// Standard normal numbers, likewise.
  [[nodiscard]] at::Tensor normal_like(const at::Tensor& like) const;

  /// 0 with probability `rate` and 1 / (1 − rate) otherwise, likewise.
  [[nodiscard]] at::Tensor dropout_mask_like(const at::Tensor& like, double rate) const;

  /// The numbers 0 to `count` − 1 in a random order, on the CPU.
  [[nodiscard]] at::Tensor permutation(int64_t count) const;

 private:
  friend struct detail::Draw;

  uint64_t key_;
  int64_t first_row_ = 0;
};

} // namespace liestack
