#include "nn/sparse/sparse_linear.h"

#include "backend/cpu/sums.h"
#include "backend/cpu/vectorize.h"
#include "nn/sparse/sparse_product.h"

#include <ATen/autocast_mode.h>
#include <ATen/ops/tensor.h>
#include <torch/csrc/autograd/custom_function.h>

namespace liestack::detail {
namespace {

// The places of the entries that are not 0, as pairs of a row and a column. It gives up as soon as
// more than 1% are.
at::Tensor few_entries_of(const at::Tensor& features) {
  const int64_t width = features.size(1);
  std::vector<int64_t> places;
  for (int64_t row = 0; row < features.size(0); ++row) {
    const float* values = features.const_data_ptr<float>() + (row * width);
    for (int64_t column = 0; column < width; ++column) {
      if (values[column] != 0) {
        places.insert(places.end(), {row, column});
      }
    }
    if (std::ssize(places) / 2 > std::min(row + 8, features.size(0)) * width / 100) {
      return {};
    }
  }
  return at::tensor(places).view({std::ssize(places) / 2, 2});
}

// Calls `visit(row, column, value)` for each of those entries.
template <typename Visit>
void for_each_entry(const at::Tensor& places, const at::Tensor& values, const Visit& visit) {
  const auto* place = places.const_data_ptr<int64_t>();
  const auto* value = values.const_data_ptr<float>();
  for (int64_t left = values.size(0); left > 0; --left, place += 2) {
    visit(place[0], place[1], *value++);
  }
}

// Each output takes its turn, so that its row of the weight stays in the cache.
struct SparseLinear : torch::autograd::Function<SparseLinear> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& weight,
                            const at::Tensor& places, const at::Tensor& values,
                            const at::Tensor& centre, int64_t rows) {
    context->save_for_backward({places, values, centre});
    const int64_t width = weight.size(1);
    const at::Tensor result = weight.new_empty({weight.size(0), rows});
    auto* const all = result.data_ptr<float>();
    for_each_item(weight.size(0), width, [&](int64_t output) {
      const float* factors = weight.const_data_ptr<float>() + (output * width);
      float* sums = all + (output * rows);
      std::fill_n(sums, rows, -long_dot(factors, centre.const_data_ptr<float>(), width));
      for_each_entry(places, values, [=](int64_t row, int64_t column, float value) {
        sums[row] += factors[column] * value;
      });
    });
    return result.t().contiguous();
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& outputs) {
    const auto saved = context->get_saved_variables();
    const at::Tensor upstream = outputs[0].t().contiguous();
    const at::Tensor gradient = upstream.sum(1).neg_().outer(saved[2]);
    const int64_t width = gradient.size(1);
    auto* const all = gradient.data_ptr<float>();
    for_each_item(gradient.size(0), width, [&](int64_t output) {
      const float* slopes = upstream.const_data_ptr<float>() + (output * upstream.size(1));
      float* sums = all + (output * width);
      for_each_entry(saved[0], saved[1], [=](int64_t row, int64_t column, float value) {
        sums[column] += slopes[row] * value;
      });
    });
    return {gradient, {}, {}, {}, {}};
  }
};

} // namespace

at::Tensor sparse_linear(const at::Tensor& features, const at::Tensor& centre,
                         const at::Tensor& weight) {
  constexpr int64_t kNarrowest = 1000;
  const auto fits = [](const at::Tensor& matrix) {
    return matrix.dim() == 2 && matrix.size(1) >= kNarrowest &&
           matrix.scalar_type() == at::kFloat && is_plain(matrix) && matrix.is_contiguous();
  };
  const bool suits = fits(features) && fits(weight) && !features.requires_grad() &&
                     !at::autocast::is_autocast_enabled(at::kCPU);
  const at::Tensor places = suits ? few_entries_of(features) : at::Tensor();
  if (!places.defined() ||
      (centre.defined() && centre.abs().max().item<double>() > kFarthestZero)) {
    return {};
  }
  const at::Tensor values =
      features.take(places.select(1, 1).add(places.select(1, 0), features.size(1)));
  return SparseLinear::apply(weight, places, values,
                             centre.defined() ? centre : weight.new_zeros({weight.size(1)}),
                             features.size(0));
}

} // namespace liestack::detail
