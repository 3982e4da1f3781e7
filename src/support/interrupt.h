#pragma once

namespace liestack::detail {

/// Set by a host, such as Python, that learns of Ctrl-C only when it is asked. It throws to stop.
inline void (*check_for_interrupt)() = nullptr;

/// Long loops call this where an exception does no harm.
inline void allow_interrupt() {
  if (check_for_interrupt != nullptr) {
    check_for_interrupt();
  }
}

} // namespace liestack::detail
