#pragma once

#include <ATen/Context.h>

#include <cstdlib>
#include <string>

namespace test {

/// Seeds torch with the test's own `number`. LIESTACK_TEST_SEED turns each into another, so that
/// tests/steadiness can show that no test rests on a lucky draw.
inline void seed_torch(uint64_t number = 0) {
  const char* round = std::getenv("LIESTACK_TEST_SEED");
  at::manual_seed(number + (round == nullptr ? 0 : 1000 * std::stoull(round)));
}

} // namespace test
