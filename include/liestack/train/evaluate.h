#pragma once

#include <liestack/nn/stack.h>

#include <functional>

namespace liestack {

/// `map` of all rows of `inputs`, a thousand or so at a time and without autograd.
torch::Tensor map_rows(const torch::Tensor& inputs,
                       const std::function<torch::Tensor(const torch::Tensor&)>& map);

/// `stack->forward` of all rows, in pieces and without autograd, autocast or TF32. Like the
/// functions below, it takes all the `inputs` that training does.
torch::Tensor predict(const Stack& stack, const torch::Tensor& inputs);

/// The share of rows whose largest logit is at their label.
double accuracy(const Stack& classifier, const torch::Tensor& inputs, const torch::Tensor& labels);

/// mean ‖x − x̂‖² over the rows.
double squared_error(const Stack& autoencoder, const torch::Tensor& inputs);

/// mean ‖y − ŷ‖² over the rows, in the raw units of the `targets`.
double squared_error(const Stack& regressor, const torch::Tensor& inputs,
                     const torch::Tensor& targets);

} // namespace liestack
