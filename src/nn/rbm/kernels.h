#pragma once

#include "liestack/nn/noise.h"

/// The RBM's work on entries. On the CPU each is one pass, and elsewhere LibTorch's operations.
namespace liestack::detail {

/// Turns `input`, in place, into sigmoid(input + bias).
void add_and_sigmoid(const at::Tensor& input, const at::Tensor& bias);

/// Turns `input`, in place, into softmax(input + bias) over each run of `categories` entries. With
/// `uniform` numbers, one for each run, it returns one-hot samples, and otherwise `input`.
at::Tensor softmax_and_sample(const at::Tensor& input, const at::Tensor& bias, int64_t categories,
                              const at::Tensor& uniform);

/// For each row, Σ softplus(to · input) − softplus(from · input), with the row's own two factors.
at::Tensor softplus_gain(const at::Tensor& input, const at::Tensor& from, const at::Tensor& to);

/// Of `now` − `before`: the mean over the rows, and the mean of their squared lengths.
std::pair<at::Tensor, at::Tensor> mean_change(const at::Tensor& now, const at::Tensor& before);

} // namespace liestack::detail
