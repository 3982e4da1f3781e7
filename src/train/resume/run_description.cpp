#include "liestack/train/run_description.h"

#include "support/checksum.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace liestack {
namespace {

constexpr std::string_view kChecksumPrefix = "crc32 ";

struct Printer {
  std::string operator()(std::monostate /*unset*/) const { return "unset"; }
  std::string operator()(const auto& value) const { return fmt::format("{}", value); }
};

bool is_worth_showing(const std::string& text) {
  constexpr size_t kLongest = 40;
  return text.size() <= kLongest && !text.starts_with(kChecksumPrefix);
}

} // namespace

RunDescription& RunDescription::add(std::string name, Value value) {
  settings_.emplace_back(std::move(name), std::move(value));
  return *this;
}

RunDescription& RunDescription::add_data(std::string name, const std::vector<at::Tensor>& tensors) {
  uint32_t sum = 0;
  for (const at::Tensor& tensor : tensors) {
    sum = detail::checksum(tensor, sum);
  }
  return add(std::move(name), fmt::format("{}{:08x}", kChecksumPrefix, sum));
}

RunDescription::Text RunDescription::text() const {
  Text text;
  for (const auto& [name, value] : settings_) {
    text[name] = std::visit(Printer(), value);
  }
  return text;
}

std::optional<std::string> RunDescription::difference_from(const Text& saved) const {
  for (const auto& [name, value] : settings_) {
    const std::string ours = std::visit(Printer(), value);
    const std::string theirs = saved.contains(name) ? saved.at(name) : Printer()(std::monostate());
    if (theirs != ours) {
      return is_worth_showing(theirs) && is_worth_showing(ours)
                 ? fmt::format("{} {}, not {}", name, theirs, ours)
                 : "other " + name;
    }
  }
  return std::nullopt;
}

} // namespace liestack
