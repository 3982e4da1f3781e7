// Compiled in front of a program that seeds torch with a constant, so that tests/steadiness can
// vary it.
#include "support/seed.h"

#include <torch/torch.h>

namespace torch {
inline constexpr auto seed_for_this_round = test::seed_torch;
} // namespace torch

#define manual_seed seed_for_this_round
