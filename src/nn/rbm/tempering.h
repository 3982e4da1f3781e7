#pragma once

#include "nn/rbm/path.h"

namespace liestack::detail {

/// Visible states that are `known` where `is_known`, with a row for each column of chains.
struct Evidence {
  at::Tensor known, is_known;
};

/// Parallel tempering: columns of chains at several temperatures, the coldest first. Even and odd
/// pairs take turns to swap, so a state tends to keep its direction (Okabe et al. 2001).
struct Tempering {
  /// Evenly spaced temperatures. With `ladders` = `columns`, each column spaces its own.
  static Tempering start(int64_t temperatures, int64_t columns, int64_t ladders,
                         int64_t hidden_units, const at::TensorOptions& options);

  /// One Gibbs step of all chains, and one round of swaps. It returns the coldest chains' activity.
  Activity sweep(const AnnealingPath& path, const Noise& noise, const Evidence& evidence = {});

  /// Moves the temperatures towards equal rates of swapping, by a `pace` that is well below 1.
  void respace(double pace);

  /// `[temperatures · columns, hidden units]`
  at::Tensor hidden;

  /// `[temperatures, ladders]`, from 1 down to 0.
  at::Tensor betas;

  /// The running mean of each pair's chance to swap: `[temperatures − 1, ladders]`.
  at::Tensor rates;

  /// For each temperature, 1 if its next partner is the hotter neighbour, and otherwise −1.
  at::Tensor directions;
};

} // namespace liestack::detail
