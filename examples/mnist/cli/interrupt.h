#pragma once

#include <stdexcept>

namespace mnist {

/// Thrown once training has stopped on Ctrl-C, after its checkpoint.
struct Interrupted : std::runtime_error {
  Interrupted() : std::runtime_error("interrupted: add --resume to go on") {}
};

/// While it lives, the first Ctrl-C only sets `requested`, and a second one kills.
class InterruptGuard {
 public:
  InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  ~InterruptGuard();

  static bool requested();
};

} // namespace mnist
