#pragma once

#include "train/data/rows.h"

/// Which rows are copies of each other, and how to hold rows out without leaving a copy behind.
/// `keys` has a number for each row of the data, which only its copies share, or is undefined if
/// each row stands for itself. `labels` has each row's class, or is undefined. Both are on the CPU.
namespace liestack::detail {

/// The keys of the selected rows. They are undefined for more than a million rows.
at::Tensor keys_of(const Rows& rows, const Selection& selection);

/// Whether a row that recurs is a new observation, and no copy: if the same inputs often come with
/// other targets, or many times each. `pair_keys` are the keys of inputs and targets together.
bool are_observations(const Selection& selection, const at::Tensor& keys,
                      const at::Tensor& pair_keys, bool has_classes);

/// One of each row of `selection`, with the weight of all its copies.
Selection distinct(const Selection& selection, const at::Tensor& keys);

/// The rows to train on, and those that are held out.
struct Split {
  Selection training, held;
};

/// Holds out a random `share` of the distinct rows, but never the last of a class.
Split split(const Selection& selection, const at::Tensor& keys, const at::Tensor& labels,
            double share, const Noise& noise);

/// Up to `count` splits, which hold out different rows and a like share of each class. A class of
/// one row is never held out.
std::vector<Split> folds(const Selection& selection, const at::Tensor& keys,
                         const at::Tensor& labels, int64_t count, const Noise& noise);

} // namespace liestack::detail
