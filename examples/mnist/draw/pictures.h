#pragma once

#include "data/dataset.h"

#include <liestack/nn/rbm.h>
#include <liestack/nn/stack.h>

/// Each function returns the bytes of a PNG file.
namespace mnist {

/// The first filters of a weight over images shaped like those of `split`. Grey is zero.
std::string draw_filters(const at::Tensor& weight, const Split& split);

/// Rows of images from `split`, each above a row of their reconstructions.
std::string draw_reconstructions(const liestack::Stack& autoencoder, const Split& split);

/// The visible means of Gibbs chains that start from noise with the mean image of `split`.
std::string draw_samples(const liestack::RBM& rbm, const Split& split, uint64_t seed);

/// The images of `split` at their two-unit `codes`, coloured by label.
std::string draw_map(const at::Tensor& codes, const Split& split);

} // namespace mnist
