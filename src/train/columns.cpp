#include "train/columns.h"

#include "backend/exact_scope.h"
#include "nn/checks.h"

#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

namespace liestack::detail {
namespace {

/// Running values for each column, in float64 on the rows' device.
struct Tally {
  Tally(int64_t width, at::Device device)
      : least(at::full({width}, HUGE_VAL, at::device(device).dtype(at::kDouble))), most(-least),
        origin(at::zeros_like(least)), first(origin.clone()), second(origin.clone()) {}

  at::Tensor least, most;

  /// The moments are about a typical row, so that an offset costs no digits.
  at::Tensor origin, first, second;
};

// Sparse rows are made dense, as for training, so that they give the same bits.
Tally tally_of(const Rows& rows, const Selection& selection, int64_t categories) {
  // A piece that stays in the cache.
  const int64_t each = rows.options().device().is_cpu()
                           ? std::max<int64_t>(8, (int64_t{1} << 17) / rows.width())
                           : 16 * rows.piece_rows();
  Tally tally(rows.width(), rows.options().device());
  for (int64_t number = 0; number < selection.pieces(each); ++number) {
    const auto [indices, shares] = selection.piece(number, each);
    at::Tensor x = selection.is_whole()
                       ? rows.slice(number * each, (number * each) + indices.size(0))
                       : rows.batch(indices);
    x = x.to(at::toOpMathType(x.scalar_type())).contiguous();
    if (categories > 0) {
      check_states("the first layer", x, categories);
    }
    if (number == 0) {
      tally.origin.copy_(x.mean(0));
    }
    tally.least = tally.least.minimum(x.amin(0));
    tally.most = tally.most.maximum(x.amax(0));
    const at::Tensor about = x - tally.origin.to(x.dtype());
    const at::Tensor weights = shares.to(x.options());
    tally.first.add_(about.t().mv(weights));
    tally.second.add_(about.mul_(about).t().mv(weights));
  }
  return tally;
}

void check_rounding(const at::Tensor& exact, std::string_view what) {
  const at::Tensor spread = exact.std(0, /*unbiased=*/false);
  const at::Tensor rounding = (exact - exact.to(at::kFloat)).std(0, /*unbiased=*/false);
  // A column that varies still less is a constant, computed with rounding of its own.
  const at::Tensor lost =
      ((rounding > 0.1 * spread) & (spread > 1e-11 * exact.mean(0).abs())).nonzero();
  TORCH_CHECK(lost.numel() == 0, "column ", lost[0].item<int64_t>(), " of the ", what,
              " varies too little for its size to survive in float32: subtract its offset, or "
              "convert the layers to float64");
}

} // namespace

Columns survey_columns(const Rows& rows, const Selection& selection, std::string_view what,
                       int64_t categories) {
  const ExactScope scope;
  const Tally tally = tally_of(rows, selection, categories);
  Columns columns{tally.least.cpu(), tally.most.cpu(), (tally.origin + tally.first).cpu(),
                  (tally.second - tally.first.square()).clamp_min(0).sqrt().cpu()};
  const at::Tensor wrong =
      (columns.least.isfinite() & columns.most.isfinite()).logical_not().nonzero();
  TORCH_CHECK(wrong.numel() == 0, "column ", wrong[0].item<int64_t>(), " of the ", what,
              " holds NaN or Inf, or a number too large for ", rows.options().dtype(),
              ": fill those entries in, or remove their rows");
  if (const at::Tensor exact = rows.unrounded(selection); exact.defined()) {
    check_rounding(exact, what);
  }
  return columns;
}

} // namespace liestack::detail
