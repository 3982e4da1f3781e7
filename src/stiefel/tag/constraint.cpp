#include "stiefel/tag/constraint.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace liestack::detail {
namespace {

constexpr std::array<std::string_view, 3> kArrangementSuffixes{"", ",filters", ",transposed"};
constexpr std::string_view kLengthsSuffix = ",lengths";

} // namespace

std::string text_of(const Constraint& constraint) {
  return c10::str(constraint.matrices,
                  kArrangementSuffixes.at(static_cast<size_t>(constraint.arrangement)),
                  constraint.has_lengths ? kLengthsSuffix : "");
}

Constraint constraint_in(std::string_view text) {
  Constraint constraint{.has_lengths = text.ends_with(kLengthsSuffix)};
  text.remove_suffix(constraint.has_lengths ? kLengthsSuffix.size() : 0);
  const char* end = std::to_address(text.end());
  const char* rest = std::from_chars(std::to_address(text.begin()), end, constraint.matrices).ptr;
  const auto* const suffix = std::ranges::find(kArrangementSuffixes, std::string_view(rest, end));
  constraint.arrangement = static_cast<Arrangement>(suffix - kArrangementSuffixes.begin());
  return suffix != kArrangementSuffixes.end() && constraint ? constraint : Constraint();
}

} // namespace liestack::detail
