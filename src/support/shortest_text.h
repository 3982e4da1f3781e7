#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <string>

namespace liestack::detail {

/// The fewest digits that read back as `number`. Snapshots hold settings as this text, so where the
/// exponent begins is part of their format.
inline std::string shortest_text(double number) {
  const bool is_plain = number == 0 || (std::abs(number) >= 1e-4 && std::abs(number) < 1e16);
  std::array<char, 32> text{};
  return {text.data(),
          std::to_chars(text.data(), text.data() + text.size(), number,
                        is_plain ? std::chars_format::fixed : std::chars_format::scientific)
              .ptr};
}

} // namespace liestack::detail
