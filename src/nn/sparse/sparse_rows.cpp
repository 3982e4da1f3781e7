#include "nn/sparse/sparse_rows.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/repeat_interleave.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/zeros.h>

namespace liestack::detail {

SparseRows::SparseRows(const at::Tensor& matrix) : width_(matrix.size(1)) {
  TORCH_CHECK(matrix.dim() == 2 && matrix.sparse_dim() == 2,
              "sparse inputs must be a matrix with both dimensions sparse, got shape ",
              matrix.sizes(), " with ", matrix.sparse_dim(), " sparse");
  if (matrix.layout() == at::kSparseCsr) {
    starts_ = matrix.crow_indices().to(at::kLong);
    columns_ = matrix.col_indices();
    values_ = matrix.values();
    return;
  }
  const at::Tensor sorted = matrix.to_sparse().coalesce();
  const at::Tensor rows = sorted.indices()[0].contiguous();
  starts_ = at::searchsorted(rows, at::arange(matrix.size(0) + 1, rows.options()));
  columns_ = sorted.indices()[1];
  values_ = sorted.values();
}

SparseRows::Entries SparseRows::entries(const at::Tensor& indices) const {
  const at::Tensor ends = starts_.index_select(0, indices.add(1));
  const at::Tensor counts = ends.sub(starts_.index_select(0, indices));
  const at::Tensor rows = at::repeat_interleave(counts);
  const at::Tensor places = ends.sub(counts.cumsum(0))
                                .index_select(0, rows)
                                .add_(at::arange(rows.size(0), rows.options()));
  return {rows, columns_.index_select(0, places).to(at::kLong), values_.index_select(0, places)};
}

at::Tensor SparseRows::dense(const at::Tensor& indices, const at::TensorOptions& options) const {
  const auto [rows, columns, values] = entries(indices);
  return at::zeros({indices.size(0) * width_}, options)
      .index_add_(0, columns.add(rows, width_).to(options.device()), values.to(options))
      .view({-1, width_});
}

} // namespace liestack::detail
