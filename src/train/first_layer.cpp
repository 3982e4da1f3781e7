#include "train/first_layer.h"

#include "nn/checks.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/embedding_bag.h>
#include <ATen/ops/searchsorted.h>
#include <torch/utils.h>

#include <cmath>

namespace liestack::detail {
namespace {

at::Tensor finite(const at::Tensor& values) {
  check_range("the first layer", values, -HUGE_VAL, HUGE_VAL);
  return values;
}

// The layer is affine: its value at 0, and a row of `slopes` for each entry.
OfRange by_entries(const DenseImpl& layer, const Rows& rows) {
  const torch::NoGradGuard no_grad;
  const at::Tensor at_zero = layer.preactivation(layer.weight.new_zeros({1, layer.inputs()}));
  const at::Tensor slopes = layer.weight.t().clone(at::MemoryFormat::Contiguous);
  if (layer.gain.defined()) {
    slopes.mul_(layer.gain);
  }
  if (layer.input_scaling.defined()) {
    slopes.div_(layer.input_scaling[1].unsqueeze(1));
  }
  return [&rows, at_zero, slopes](int64_t begin, int64_t end) {
    const at::Tensor indices = at::arange(begin, end, at::device(rows.home()).dtype(at::kLong));
    const auto [places, columns, values] = rows.sparse()->entries(indices);
    const at::Tensor starts = at::searchsorted(places, indices - begin);
    return std::get<0>(at::embedding_bag(slopes, columns, starts, /*scale_grad_by_freq=*/false,
                                         /*mode=*/0, /*sparse=*/false,
                                         finite(values.to(slopes.dtype()))))
        .add_(at_zero);
  };
}

} // namespace

OfRange first_preactivation(const DenseImpl& layer, const Rows& rows) {
  constexpr int64_t kRowsThatRepayTheSlopes = 32;
  if (rows.sparse() != nullptr && rows.size() >= kRowsThatRepayTheSlopes &&
      rows.home() == layer.weight.device() && layer.weight.element_size() >= 4 &&
      layer.categories == 0 && layer.input_activation == Activation::Identity) {
    return by_entries(layer, rows);
  }
  return [&](int64_t begin, int64_t end) {
    return layer.preactivation(finite(rows.slice(begin, end)));
  };
}

} // namespace liestack::detail
