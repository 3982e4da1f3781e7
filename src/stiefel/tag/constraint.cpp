#include "stiefel/tag/constraint.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace liestack::detail {
namespace {

constexpr std::array<std::string_view, 4> kArrangementSuffixes{"", ",filters", ",transposed",
                                                               ",columns"};
constexpr std::string_view kLengthsSuffix = ",lengths";

} // namespace

bool Constraint::fits(const at::Tensor& weight) const {
  if (matrices <= 0 || weight.dim() < 2) {
    return false;
  }
  if (arrangement == Arrangement::Columns && weight.dim() > 2) {
    return weight.dim() == 3 && weight.size(0) == matrices && blocks.empty();
  }
  int64_t left = weight.size(divided_dimension(weight));
  for (const int64_t size : blocks) {
    if (size <= 0 || size > left) {
      return false;
    }
    left -= size;
  }
  return (blocks.empty() ? left % matrices : left) == 0;
}

std::vector<Part> parts_of(const Constraint& constraint) {
  if (constraint.blocks.empty()) {
    return {{constraint}};
  }
  std::vector<Part> parts;
  int64_t begin = 0;
  int64_t last_size = 0;
  for (const int64_t size : constraint.blocks) {
    if (size != std::exchange(last_size, size)) {
      parts.push_back({{0, constraint.arrangement, constraint.has_lengths}, begin});
    }
    ++parts.back().constraint.matrices;
    parts.back().size += size;
    begin += size;
  }
  return parts;
}

std::string text_of(const Constraint& constraint) {
  std::string text = constraint.blocks.empty() ? std::to_string(constraint.matrices) : "";
  for (const int64_t size : constraint.blocks) {
    text.append(text.empty() ? "" : "+").append(std::to_string(size));
  }
  text += kArrangementSuffixes.at(static_cast<size_t>(constraint.arrangement));
  return text += constraint.has_lengths ? kLengthsSuffix : "";
}

Constraint constraint_in(std::string_view text) {
  Constraint constraint{.has_lengths = text.ends_with(kLengthsSuffix)};
  text.remove_suffix(constraint.has_lengths ? kLengthsSuffix.size() : 0);
  const char* end = std::to_address(text.end());
  const char* rest = std::from_chars(std::to_address(text.begin()), end, constraint.matrices).ptr;
  if (rest != end && *rest == '+') {
    constraint.blocks = {constraint.matrices};
    while (rest != end && *rest == '+') {
      rest = std::from_chars(rest + 1, end, constraint.blocks.emplace_back()).ptr;
    }
    constraint.matrices = std::ssize(constraint.blocks);
  }
  const auto* const suffix = std::ranges::find(kArrangementSuffixes, std::string_view(rest, end));
  constraint.arrangement = static_cast<Arrangement>(suffix - kArrangementSuffixes.begin());
  return suffix != kArrangementSuffixes.end() && constraint ? constraint : Constraint();
}

} // namespace liestack::detail
