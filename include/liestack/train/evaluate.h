#pragma once

#include <liestack/nn/stack.h>

#include <functional>

namespace liestack {

/// `map` of all rows of `inputs`, a thousand or so at a time and without autograd.
torch::Tensor map_rows(const torch::Tensor& inputs,
                       const std::function<torch::Tensor(const torch::Tensor&)>& map);

/// The share of rows whose largest logit is at their label.
double accuracy(const Stack& classifier, const torch::Tensor& inputs, const torch::Tensor& labels);

/// mean ‖x − x̂‖² over the rows.
double squared_error(const Stack& autoencoder, const torch::Tensor& inputs);

} // namespace liestack
