#pragma once

#include "train/loss/problem.h"

namespace liestack::detail {

/// Shortens `plan` to the length at which short trial runs predict their held-out rows best. If it
/// `calibrates`, it also sets the confidence. `make_linear` is a rival to training, or is empty.
/// Unless that wins, the stack ends as it began.
void choose_by_pilots(Plan& plan, const Problem& problem, bool calibrates,
                      const std::function<void(const Selection&)>& make_linear);

} // namespace liestack::detail
