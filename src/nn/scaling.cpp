#include "nn/scaling.h"

#include "backend/cpu/vectorize.h"
#include "nn/checks.h"

#include <ATen/TensorOperators.h>
#include <ATen/TracerMode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include <cmath>

namespace liestack::detail {
namespace {

// Within this many standard deviations of each other lie the ends of all but long-tailed columns.
constexpr double kWidestRange = 8;

// Only where that costs no wait, and no trace would miss the scaling.
bool is_plainly_identity(const at::Tensor& scaling) {
  if (!is_plain(scaling) || !scaling.is_contiguous() || at::tracer::impl::is_dispatch_enabled()) {
    return false;
  }
  return with_element_type(scaling, [&]<typename T>(T) {
    const T* offsets = scaling.const_data_ptr<T>();
    const int64_t width = scaling.size(1);
    return std::count(offsets, offsets + width, 0) +
               std::count(offsets + width, offsets + (2 * width), 1) ==
           2 * width;
  });
}

// Pixels, ratings and flags share their two ends exactly, and so evidently a unit. It returns the
// commonest ends if a quarter of the columns that vary have them.
std::optional<std::pair<double, double>> shared_ends(const Columns& columns) {
  const at::Tensor ends = at::stack({columns.low, columns.high}, 1);
  const auto* pairs = ends.const_data_ptr<double>();
  std::map<std::pair<double, double>, int64_t> counts;
  int64_t varying = 0;
  for (int64_t i = 0; i < ends.numel(); i += 2) {
    if (pairs[i] < pairs[i + 1]) {
      ++counts[{pairs[i], pairs[i + 1]}];
      ++varying;
    }
  }
  const auto commonest =
      std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; });
  if (varying == 0 || commonest->second < std::max<int64_t>(2, varying / 4)) {
    return std::nullopt;
  }
  return commonest->first;
}

} // namespace

bool is_scaling(const std::string& name, const at::Tensor& tensor) {
  const std::string own_name = name.substr(name.rfind('.') + 1);
  return (own_name == "input_scaling" || own_name == "output_scaling") && tensor.dim() == 2 &&
         tensor.size(0) == 2 && !tensor.requires_grad();
}

at::Tensor identity_scaling(int64_t width) {
  return at::arange(2, at::get_default_dtype_as_scalartype()).unsqueeze(1).repeat({1, width});
}

bool is_identity(const at::Tensor& scaling) {
  return !scaling.defined() ||
         scaling.cpu().eq(identity_scaling(scaling.size(1))).all().item<bool>();
}

at::Tensor ends_of(const Columns& columns, const at::Tensor& like) {
  return at::stack({columns.least, columns.most}).to(like.device(), like.scalar_type());
}

void fit_scaling(const at::Tensor& scaling, const Columns& columns, Scale scale) {
  at::Tensor least = columns.low;
  at::Tensor range = columns.high - least;
  at::Tensor spread = columns.spread;
  if (const auto ends = shared_ends(columns)) {
    const auto [low, high] = *ends;
    // The range of a column that hardly ever leaves its low end, such as a pixel at the border,
    // rests on a few rows. New data would overshoot it by far.
    const at::Tensor is_rare = columns.mean - least <= 0.02 * range;
    const at::Tensor shares = (least >= low) & (columns.high <= high) &
                              (is_rare | ((least == low) & (columns.high == high)));
    least = least.masked_fill(shares, low);
    range = range.masked_fill(shares, high - low);
    spread = at::where(shares, spread.maximum(range / kWidestRange), spread);
  }
  // Data that was prepared for these units, such as probabilities, stays as it is.
  const double low = scale == Scale::SignedInterval ? -1 : 0;
  const at::Tensor is_prepared =
      (columns.least >= low) & (columns.most <= 1) & ((range >= (1 - low) / 4) | (range == 0));
  if (scale != Scale::Standard && is_prepared.all().item<bool>()) {
    return;
  }
  // Squares may have left the range of their type.
  spread = at::where(spread.isfinite() & (spread > 0), spread, range / 4);
  at::Tensor unit = scale == Scale::Standard         ? spread
                    : scale == Scale::FromZero       ? range.minimum(kWidestRange * spread)
                    : scale == Scale::SignedInterval ? range / 2
                                                     : range;
  const at::Tensor offset = scale == Scale::Standard         ? columns.mean
                            : scale == Scale::SignedInterval ? least + unit
                                                             : least;
  unit = unit.to(scaling.dtype());
  TORCH_CHECK(unit.isfinite().all().item<bool>(), "a column's range, of up to ",
              range.max().item<double>(), ", is too wide for ", scaling.scalar_type(),
              ": convert the model to a wider type");
  // A constant's unit is its size, so that its rounding stays small.
  const at::Tensor start = offset.to(unit.dtype());
  scaling.copy_(at::stack({start, at::where(unit > 0, unit, start.abs().clamp_min(1))}));
}

at::Tensor scaled_within(std::string_view owner, const at::Tensor& raw, const at::Tensor& scaling,
                         double low, double high, bool clamps) {
  if (!is_plainly_identity(scaling) && (values_are_trusted() || !is_identity(scaling))) {
    check_range(owner, raw, -HUGE_VAL, HUGE_VAL);
    const at::Tensor scaled = to_scaled(raw, scaling);
    return clamps && std::isfinite(low) ? scaled.clamp(low, high) : scaled;
  }
  check_range(owner, raw, low, high);
  return raw;
}

at::Tensor to_scaled(const at::Tensor& raw, const at::Tensor& scaling) {
  return !scaling.defined() || is_plainly_identity(scaling) ? raw
                                                            : raw.sub(scaling[0]).div_(scaling[1]);
}

at::Tensor to_raw(const at::Tensor& scaled, const at::Tensor& scaling) {
  return !scaling.defined() || is_plainly_identity(scaling)
             ? scaled
             : scaling[0].addcmul(scaled, scaling[1]);
}

} // namespace liestack::detail
