#include "liestack/train/components.h"

#include "backend/exact_scope.h"
#include "backend/products.h"
#include "nn/scaling.h"
#include "train/data/columns.h"
#include "train/loss/pieces.h"

namespace liestack {

torch::Tensor order_components(LieAutoencoder layer, const torch::Tensor& inputs,
                               const torch::Tensor& row_weights) {
  const detail::ExactScope scope;
  const Dense encoder = layer->encoder();
  const detail::Selection selection(inputs.size(0), row_weights);
  const detail::ColumnSurvey survey =
      detail::survey_inputs(detail::Rows::for_layer(inputs, encoder), selection, encoder, true);
  const torch::Tensor weight = layer->weight;
  const torch::Tensor mean =
      detail::to_scaled(survey.columns.mean.to(weight.options()), layer->input_scaling);
  const torch::Tensor covariance = detail::sum_over_pieces(
      survey.mended, selection, [&](const auto& indices, const auto& shares) {
        const torch::Tensor x =
            detail::to_scaled(survey.mended.batch(indices), layer->input_scaling) - mean;
        const torch::Tensor codes = detail::matrix_product(x, weight.t()).to(torch::kDouble);
        return codes.t().mm(codes * shares.unsqueeze(1));
      });
  auto [variances, turn] = torch::linalg_eigh(covariance);
  if (weight.size(0) >
      weight.size(1)) { // Turning would leave the rows past the inputs' number empty.
    const auto [sorted, order] = covariance.diagonal().sort();
    variances = sorted;
    turn = torch::eye(weight.size(0), covariance.options()).index_select(1, order);
  }
  const torch::Tensor axes = turn.flip(1).t().mm(weight.to(torch::kDouble));
  weight.copy_(axes * torch::where(axes.gather(1, axes.abs().argmax(1, true)) < 0, -1, 1));
  layer->calibrate(survey.mended.sample(selection));
  return variances.flip(0).clamp_min(0);
}

} // namespace liestack
