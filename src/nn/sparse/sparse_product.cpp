#include "nn/sparse/sparse_product.h"

#include "nn/checks.h"
#include "nn/dense_math.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/embedding_bag.h>
#include <ATen/ops/searchsorted.h>

#include <cmath>

namespace liestack::detail {
namespace {

/// The offset, unit and centre of each input of a layer, whether or not it holds them.
struct Frame {
  explicit Frame(const DenseImpl& layer)
      : offset(layer.weight.new_zeros({layer.inputs()})), unit(offset + 1),
        centre(layer.centre.defined() ? layer.centre : offset) {
    if (layer.input_scaling.defined()) {
      offset = layer.input_scaling[0];
      unit = layer.input_scaling[1];
    }
  }

  [[nodiscard]] at::Tensor distance_of_zero() const { return (offset / unit).abs() + centre.abs(); }

  at::Tensor offset, unit, centre;
};

/// The layer's product is its value for a row of zeros, plus a column of the weight for each entry.
/// Where an input's 0 lies far from its usual values, those two parts would cancel and leave only
/// their rounding, so such inputs are made dense.
class ByEntries {
 public:
  ByEntries(const DenseImpl& layer, const SparseRows& rows)
      : layer_(layer), rows_(rows), frame_(layer),
        is_far_(frame_.distance_of_zero().le(kFarthestZero).logical_not_()),
        far_(is_far_.nonzero().flatten()), place_among_far_(is_far_.cumsum(0) - 1),
        columns_(layer.weight.detach().t().contiguous()),
        at_zero_(sums_of_columns(
            at::arange(layer.inputs(), far_.options()), far_.new_zeros({1}),
            (-frame_.offset / frame_.unit - frame_.centre).masked_fill_(is_far_, 0))) {}

  at::Tensor operator()(int64_t begin, int64_t end) const {
    const at::Tensor indices = at::arange(begin, end, far_.options());
    const auto [places, inputs, raw] = rows_.entries(indices);
    const at::Tensor values = raw.to(columns_.dtype());
    check_range("the first layer", values, -HUGE_VAL, HUGE_VAL);
    const at::Tensor is_far = is_far_.index_select(0, inputs);
    const at::Tensor scaled =
        values.div(frame_.unit.index_select(0, inputs)).masked_fill_(is_far, 0);
    const at::Tensor product =
        sums_of_columns(inputs, at::searchsorted(places, indices - begin), scaled).add_(at_zero_);
    if (const int64_t width = far_.size(0); width > 0) {
      const at::Tensor cells = place_among_far_.index_select(0, inputs).add_(places, width);
      const at::Tensor dense =
          values.new_zeros({(end - begin) * width})
              .index_add_(0, cells.masked_select(is_far), values.masked_select(is_far))
              .view({-1, width});
      const auto of_far = [&](const at::Tensor& each) { return each.index_select(0, far_); };
      product.addmm_(
          dense.sub_(of_far(frame_.offset)).div_(of_far(frame_.unit)).sub_(of_far(frame_.centre)),
          of_far(columns_));
    }
    return with_gain_and_bias(layer_, product);
  }

 private:
  // Each sum begins at one of `starts`. All outputs add their terms in one order, on which
  // certificates rely.
  [[nodiscard]] at::Tensor sums_of_columns(const at::Tensor& inputs, const at::Tensor& starts,
                                           const at::Tensor& factors) const {
    return std::get<0>(at::embedding_bag(columns_, inputs, starts, /*scale_grad_by_freq=*/false,
                                         /*mode=*/0, /*sparse=*/false, factors));
  }

  const DenseImpl& layer_;
  const SparseRows& rows_;
  Frame frame_;
  at::Tensor is_far_, far_, place_among_far_, columns_, at_zero_;
};

} // namespace

at::Tensor terms_at_zero(const DenseImpl& layer) {
  return Frame(layer).distance_of_zero().clamp_max(kFarthestZero);
}

OfRange sparse_preactivation(const DenseImpl& layer, const SparseRows& rows) {
  const bool suits = layer.weight.element_size() >= 4 && layer.categories == 0 &&
                     layer.input_activation == Activation::Identity;
  return suits ? OfRange(ByEntries(layer, rows)) : nullptr;
}

} // namespace liestack::detail
