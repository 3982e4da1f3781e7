#pragma once

#include "liestack/nn/noise.h"

namespace liestack::detail {

/// Turns `input`, in place, into p = sigmoid(input + bias), and returns `noise.uniform_like(p) < p`
/// as zeros and ones. On the CPU that is one pass. Any `factors` first multiply each row of
/// `input`.
at::Tensor sigmoid_and_sample(const Noise& noise, const at::Tensor& input, const at::Tensor& bias,
                              const at::Tensor& factors = {});

} // namespace liestack::detail
