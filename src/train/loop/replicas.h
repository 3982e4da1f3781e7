#pragma once

#include "liestack/train/distributed.h"

namespace liestack::detail {

/// This process's part in a run, which is all of it without a backend.
class Replicas {
 public:
  Replicas(c10d::Backend* backend, at::Device device) : backend_(backend), device_(device) {}

  /// The rows [begin, end) of a batch, and their share of it. An idle rank has a share of 0 but
  /// still one row, so that it takes the same steps as the others.
  struct Shard {
    int64_t begin, end;
    double share;
  };
  [[nodiscard]] Shard shard(int64_t rows) const;

  [[nodiscard]] bool alone() const;
  [[nodiscard]] bool is_first() const;

  /// The sum of `value` over the ranks.
  [[nodiscard]] double sum(double value) const;

  /// The `value` of rank 0.
  template <typename T> [[nodiscard]] T of_first(T value) const {
    const double first = sum(is_first() ? static_cast<double>(value) : 0);
    return is_first() ? value : static_cast<T>(first);
  }

  /// Replaces each gradient by the sum over the ranks of their `share` of it.
  void add_gradients(const std::vector<at::Tensor>& parameters, double share) const {
    if (!alone()) {
      average_gradients(parameters, *backend_, share);
    }
  }

 private:
  c10d::Backend* backend_;
  at::Device device_;
};

} // namespace liestack::detail
