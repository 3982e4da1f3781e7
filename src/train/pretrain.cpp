#include "liestack/train/pretrain.h"

#include "liestack/nn/stack.h"
#include "liestack/stiefel/low_rank.h"
#include "liestack/stiefel/tag.h"
#include "liestack/train/evaluate.h"
#include "nn/dense_math.h"
#include "train/data.h"
#include "train/fit.h"

#include <fmt/format.h>

namespace liestack {
namespace {

// A step of plain descent in O(mnb), where the layer allows it and that is the faster. It returns
// the loss, and otherwise an undefined tensor.
torch::Tensor descend(const AnyLayer& layer, const torch::Tensor& rows,
                      const torch::Tensor& indices, double lr, int64_t step) {
  const std::vector<torch::Tensor> parameters = layer.module().parameters();
  const torch::Tensor& weight = parameters.front();
  // Half-precision weights need the optimizer's master copy.
  if (parameters.size() > 1 || !is_tagged_orthonormal(weight) || !weight.requires_grad() ||
      weight.element_size() < 4 || 4 * indices.size(0) > weight.size(0)) {
    return {};
  }
  const auto gradient = layer->residual_gradient(rows.index_select(0, indices));
  if (!gradient) {
    return {};
  }
  low_rank_step(weight, gradient->codes, gradient->residuals, lr, step);
  return gradient->loss;
}

detail::Task pretraining_task(const AnyLayer& layer, int64_t number, const torch::Tensor& codes) {
  const std::string stage = fmt::format("layer {}", number);
  try {
    layer->prepare(codes);
  } catch (const c10::Error& error) {
    TORCH_CHECK(false, stage, ": ", error.msg());
  }
  return {.stage = stage,
          .layer = number,
          .sets = {{layer.module().parameters()}},
          .schedule = layer->schedule(codes),
          .rows = codes.size(0),
          .loss =
              [&](const torch::Tensor& indices, const Noise& noise) {
                return layer->objective(codes.index_select(0, indices), noise);
              },
          .descend = [&](const torch::Tensor& indices, double lr,
                         int64_t step) { return descend(layer, codes, indices, lr, step); }};
}

} // namespace

History pretrain(const std::vector<AnyLayer>& layers, const torch::Tensor& inputs,
                 const TrainOptions& options) {
  // Stacking the layers checks their widths before any is trained.
  torch::Tensor codes = detail::checked_inputs(inputs, make_encoder(layers)->layers().front());
  detail::NamedTensors model;
  std::string printed;
  std::vector<torch::Tensor> drawn;
  for (size_t i = 0; i < layers.size(); ++i) {
    printed += c10::str(layers[i].module());
    model.merge(detail::tensors_of(layers[i].module(), fmt::format("{}.", i)));
  }
  for (const auto& [name, tensor] : model) {
    if (tensor._version() == 0) { // Nothing has written to it.
      drawn.push_back(tensor);
    }
  }

  detail::Fit fit(options, std::move(model),
                  {RunDescription().add("layers", printed), {codes}, drawn});
  for (size_t i = 0; i < layers.size() && !fit.history().stopped; ++i) {
    if (i > 0) {
      const Dense encoder = layers[i - 1]->encoder();
      codes = map_rows(codes, [&](const torch::Tensor& rows) {
        return detail::training_forward(*encoder, rows);
      });
    }
    fit.run(pretraining_task(layers[i], static_cast<int64_t>(i) + 1, codes));
    layers[i]->calibrate(codes);
  }
  return fit.history();
}

} // namespace liestack
