#include "train/data/columns.h"

#include "backend/exact_scope.h"
#include "nn/checks.h"
#include "support/float_types.h"

#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>

namespace liestack::detail {
namespace {

// Sparse rows are made dense, as for training, so that they give the same bits.
Columns tally(const Rows& rows, const Selection& selection, int64_t categories) {
  // A piece that stays in the cache.
  const int64_t each = rows.options().device().is_cpu()
                           ? std::max<int64_t>(8, (int64_t{1} << 17) / rows.width())
                           : 16 * rows.piece_rows();
  at::Tensor least = at::full({rows.width()}, HUGE_VAL, rows.options().dtype(at::kDouble));
  at::Tensor most = -least;
  // The moments are about a typical row, so that an offset costs no digits.
  at::Tensor origin;
  const at::Tensor first = at::zeros_like(least);
  const at::Tensor second = at::zeros_like(least);
  for (int64_t number = 0; number < selection.pieces(each); ++number) {
    const auto [indices, shares] = selection.piece(number, each);
    at::Tensor x = selection.is_whole()
                       ? rows.slice(number * each, (number * each) + indices.size(0))
                       : rows.batch(indices);
    x = x.to(at::toOpMathType(x.scalar_type())).contiguous();
    if (categories > 0) {
      check_states("the first layer", x, categories);
    }
    origin = origin.defined() ? origin : x.mean(0);
    least = least.minimum(x.amin(0));
    most = most.maximum(x.amax(0));
    const at::Tensor about = x - origin;
    const at::Tensor weights = shares.to(x.options());
    first.add_(about.t().mv(weights));
    second.add_(about.mul_(about).t().mv(weights));
  }
  return {least.cpu(),
          most.cpu(),
          least.cpu(),
          most.cpu(),
          (origin + first).cpu(),
          (second - first.square()).clamp_min(0).sqrt().cpu()};
}

constexpr double kGap = 10;
constexpr int64_t kAnyNumberOfOutliers = INT32_MAX;

// The end of each column without the outliers above it. Those lie beyond a gap: ten times as far
// from the low end of the bulk as the next value. A long tail has no such gap.
at::Tensor high_end(const at::Tensor& sample, const at::Tensor& most, int64_t most_outliers) {
  const int64_t tail = std::min(std::max<int64_t>(8, sample.size(0) / 50), sample.size(0) / 8);
  const at::Tensor bottom = std::get<0>(sample.topk(tail, 0, /*largest=*/false))[-1];
  const at::Tensor largest = std::get<0>(sample.topk(4 * tail, 0)).to(most);
  const at::Tensor top = at::cat({most.unsqueeze(0), largest.slice(0, 0, tail)});
  const at::Tensor next = top.slice(0, 1);
  // In a column that is nearly always the same, such as a rare word's, each other value is rare.
  const at::Tensor is_gap =
      (top.slice(0, 0, -1) - bottom > kGap * (next - bottom)) & (largest[-1] > bottom);
  return next.where(is_gap, most).slice(0, 0, most_outliers + 1).amin(0);
}

// The end of each column without a code for "unknown": one value beyond such a gap, in up to half
// of the rows.
at::Tensor end_below_code(const at::Tensor& sample, const at::Tensor& most) {
  const at::Tensor is_code = sample == most.to(sample.dtype());
  const at::Tensor next = sample.masked_fill(is_code, -HUGE_VAL).amax(0).to(most);
  const at::Tensor bottom = sample.amin(0).to(most);
  return next.where((most - bottom > kGap * (next - bottom)) &
                        (2 * is_code.sum(0) < sample.size(0)) &
                        (2 * sample.eq(sample.amin(0)).sum(0) < is_code.logical_not().sum(0)),
                    most);
}

void leave_outliers_out(Columns& columns, const Rows& rows, const Selection& selection,
                        int64_t most_outliers) {
  const Selection some = selection.thinned(std::max<int64_t>(256, (1 << 15) / rows.width()));
  // So few values cannot lie beyond such a gap without being this many deviations from the mean.
  const at::Tensor reach = columns.spread.nan_to_num(0, 0) * (some.size() >= 256 ? 4.5 : 2);
  // A common code leaves the other rows at one end, where their variance is the greatest possible.
  const at::Tensor is_two_ended = columns.spread.square() > 0.4 * (columns.mean - columns.least) *
                                                                (columns.most - columns.mean);
  const auto trim = [&](at::Tensor& end, double sign, const at::Tensor& may_need,
                        const auto& rule) {
    if (const at::Tensor far = may_need.nonzero().flatten(); far.numel() > 0) {
      const at::Tensor sample = rows.in_pieces(some.indices()).cpu().index_select(1, far);
      end = end.index_copy(0, far, sign * rule(sign * sample, sign * end.index_select(0, far)));
    }
  };
  for (const double sign : {1, -1}) {
    at::Tensor& end = sign > 0 ? columns.high : columns.low;
    const at::Tensor distance = sign * (end - columns.mean);
    if (most_outliers == kAnyNumberOfOutliers) {
      trim(end, sign, is_two_ended & (distance > columns.spread), end_below_code);
    }
    trim(end, sign, distance > reach, [&](const at::Tensor& sample, const at::Tensor& most) {
      return high_end(sample.minimum(most.to(sample.dtype())), most, most_outliers);
    });
  }
}

// Whether all that varies in each column is the rounding of whatever computed it.
at::Tensor is_rounding(const Columns& columns, at::ScalarType type) {
  const at::Tensor ends = at::stack({columns.low, columns.high});
  const at::Tensor size = ends.abs().amax(0);
  const auto fits = [&](at::ScalarType narrow) { return ends.to(narrow).eq(ends).all(0); };
  // Large numbers that fit float32 are more likely whole ones, such as dates.
  const at::Tensor was_float = fits(at::kFloat) & (size < (type == at::kDouble ? 1e6 : HUGE_VAL));
  const at::Tensor range = columns.high - columns.low;
  // Where equal numbers cancel, only their last few bits are left.
  return (range <= 1e-13 * size) | (was_float & (range <= 6 * epsilon(at::kFloat) * size)) |
         (fits(at::kBFloat16) & (size < (type == at::kBFloat16 ? 0 : 1e-9)));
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

ColumnSurvey survey(const Rows& rows, const Selection& selection, std::string_view what,
                    int64_t most_outliers, int64_t categories) {
  constexpr int64_t kFewestRowsWithOutliers = 20;
  const ExactScope scope;
  Columns columns = tally(rows, selection, categories);
  const at::Tensor wrong =
      (columns.least.isfinite() & columns.most.isfinite()).logical_not().nonzero();
  TORCH_CHECK(wrong.numel() == 0, "column ", wrong[0].item<int64_t>(), " of the ", what,
              " holds NaN or Inf, or a number too large for ", rows.options().dtype(),
              ": fill those entries in, or remove their rows");
  if (const at::Tensor exact = rows.unrounded(selection); exact.defined()) {
    check_rounding(exact, what);
  }
  if (most_outliers > 0 && selection.size() >= kFewestRowsWithOutliers) {
    leave_outliers_out(columns, rows, selection, most_outliers);
  }
  columns.high =
      columns.low.where(is_rounding(columns, rows.options().dtype().toScalarType()), columns.high);
  const auto count =
      ((columns.low > columns.least) | (columns.high < columns.most)).sum().item<int64_t>();
  if (count == 0) {
    return {columns, rows};
  }
  const Rows mended =
      rows.mapped([low = columns.low.to(rows.options()), high = columns.high.to(rows.options())](
                      const at::Tensor& x) { return x.clamp(low, high); },
                  rows.width());
  const Columns within = tally(mended, selection, 0);
  columns.mean = within.mean;
  columns.spread = within.spread.masked_fill(columns.low == columns.high, 0);
  return {columns, mended, count};
}

ColumnSurvey survey_inputs(const Rows& rows, const Selection& selection, const Dense& first,
                           bool automatic) {
  // More than a few will also come up in new data, and these units would magnify them without
  // limit.
  const bool magnifies =
      first->activation == Activation::ReLU || first->activation == Activation::MaxMin;
  return survey(rows, selection, "inputs",
                !automatic || first->categories > 0 ? 0
                : magnifies                         ? 2
                                                    : kAnyNumberOfOutliers,
                first->categories);
}

} // namespace liestack::detail
