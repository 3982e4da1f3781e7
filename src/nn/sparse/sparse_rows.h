#pragma once

#include <ATen/core/Tensor.h>

namespace liestack::detail {

/// A sparse matrix of any layout, by rows.
class SparseRows {
 public:
  explicit SparseRows(const at::Tensor& matrix);

  /// The stored entries of some rows. `rows` counts among those.
  struct Entries {
    at::Tensor rows, columns, values;
  };
  [[nodiscard]] Entries entries(const at::Tensor& indices) const;

  /// Those rows as a dense matrix with these `options`.
  [[nodiscard]] at::Tensor dense(const at::Tensor& indices, const at::TensorOptions& options) const;

 private:
  int64_t width_;
  at::Tensor starts_, columns_, values_;
};

} // namespace liestack::detail
