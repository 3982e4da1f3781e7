#include "backend/cpu/dense_product.h"

#include "backend/cpu/gemm.h"
#include "backend/cpu/parallel.h"

#include <ATen/ops/as_strided_native.h>

#include <algorithm>
#include <array>

namespace liestack::detail {
namespace {

Operand operand_of(const at::Tensor& matrices, bool transposed) {
  const int64_t row_step = matrices.size(-2) == 1 ? 1 : matrices.stride(-2);
  const int64_t column_step = matrices.size(-1) == 1 ? 1 : matrices.stride(-1);
  return {matrices.const_data_ptr<float>(), transposed ? column_step : row_step,
          transposed ? row_step : column_step};
}

// batch[0], without the dispatcher, whose time shows beside a small product.
at::Tensor only_matrix(const at::Tensor& batch) {
  return at::native::as_strided_tensorimpl(batch, batch.sizes().slice(1), batch.strides().slice(1));
}

bool add_by_gemm(const at::Tensor& out, double keep, const Product& product,
                 bool only_lower_triangle) {
  // A result by columns is the transposed product by rows.
  const bool flipped = out.stride(-1) != 1;
  const at::Tensor& left = flipped ? product.right : product.left;
  const at::Tensor& right = flipped ? product.left : product.right;
  const int64_t rows = out.size(flipped ? -1 : -2);
  const int64_t columns = out.size(flipped ? -2 : -1);
  const auto has_unit_step = [](const at::Tensor& each) {
    return each.stride(-1) == 1 || each.stride(-2) == 1;
  };
  if (out.scalar_type() != at::kFloat ||
      !gemm_is_faster(rows, columns, product.left.size(-1), only_lower_triangle) ||
      !has_unit_step(out) || !has_unit_step(left) || !has_unit_step(right)) {
    return false;
  }
  const Gemm first{out.data_ptr<float>(),
                   out.stride(flipped ? -1 : -2),
                   operand_of(left, flipped),
                   operand_of(right, flipped),
                   rows,
                   columns,
                   product.left.size(-1),
                   static_cast<float>(product.weight),
                   static_cast<float>(keep),
                   only_lower_triangle};
  if (out.dim() == 2 || out.size(0) == 1) {
    run(first);
    return true;
  }
  const std::array steps{out.stride(0), left.stride(0), right.stride(0)};
  const int64_t grain = 1 + ((int64_t{1} << 19) / (rows * columns * first.depth));
  parallel_for(out.size(0), grain, [&](int64_t begin, int64_t end) {
    for (int64_t matrix = begin; matrix < end; ++matrix) {
      Gemm each = first;
      each.out += matrix * steps[0];
      each.left.data += matrix * steps[1];
      each.right.data += matrix * steps[2];
      run(each);
    }
  });
  return true;
}

// The square below the diagonal is one product, and the two triangles beside it are halved in turn.
void add_lower_triangle(const at::Tensor& out, double keep, const Product& product) {
  // Smaller blocks skip more of the upper triangle, but run further below the BLAS's peak.
  constexpr int64_t kLongestWhole = 48;
  const auto& [weight, left, right] = product;
  const int64_t side = out.size(0);
  if (side <= kLongestWhole) {
    out.addmm_(left, right, keep, weight);
    return;
  }
  const int64_t middle = (side + 16) / 32 * 16; // Whole vectors.
  const auto block = [](const at::Tensor& matrix, int64_t top, int64_t rows, int64_t first,
                        int64_t columns) {
    return at::native::as_strided_tensorimpl(matrix, {rows, columns}, matrix.strides(),
                                             matrix.storage_offset() + (top * matrix.stride(0)) +
                                                 (first * matrix.stride(1)));
  };
  const int64_t rest = side - middle;
  const int64_t depth = left.size(1);
  const at::Tensor first_columns = block(right, 0, depth, 0, middle);
  const at::Tensor last_rows = block(left, middle, rest, 0, depth);
  add_lower_triangle(block(out, 0, middle, 0, middle), keep,
                     {weight, block(left, 0, middle, 0, depth), first_columns});
  block(out, middle, rest, 0, middle).addmm_(last_rows, first_columns, keep, weight);
  add_lower_triangle(block(out, middle, rest, middle, rest), keep,
                     {weight, last_rows, block(right, 0, depth, middle, rest)});
}

} // namespace

bool add_dense_product(const at::Tensor& out, double keep, const Product& product,
                       bool only_lower_triangle) {
  // Below this, half a product saves less than mirroring it costs.
  constexpr int64_t kShortestHalved = 48;
  const int64_t side = out.size(-1);
  only_lower_triangle = only_lower_triangle && side >= kShortestHalved && out.stride(-1) == 1;
  if (add_by_gemm(out, keep, product, only_lower_triangle)) {
    return only_lower_triangle;
  }
  const auto& [weight, left, right] = product;
  if (out.dim() == 3 && out.size(0) == 1) {
    return add_dense_product(only_matrix(out), keep,
                             {weight, only_matrix(left), only_matrix(right)}, only_lower_triangle);
  }
  if (out.dim() == 3) {
    // The BLAS takes a whole batch only if its result is contiguous.
    out.is_contiguous() ? out.baddbmm_(left, right, keep, weight)
                        : out.mT().baddbmm_(right.mT(), left.mT(), keep, weight);
    return false;
  }
  if (only_lower_triangle) {
    add_lower_triangle(out, keep, product);
  } else {
    out.addmm_(left, right, keep, weight);
  }
  return only_lower_triangle;
}

} // namespace liestack::detail
