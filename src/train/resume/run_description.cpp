#include "liestack/train/run_description.h"

#include "support/checksum.h"
#include "support/shortest_text.h"

#include <iomanip>

namespace liestack {
namespace {

constexpr std::string_view kChecksumPrefix = "crc32 ";

struct Printer {
  std::string operator()(std::monostate /*unset*/) const { return "unset"; }
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(std::integral auto value) const { return std::to_string(value); }
  std::string operator()(double value) const { return detail::shortest_text(value); }
  std::string operator()(const std::string& value) const { return value; }

  std::string operator()(const std::vector<int64_t>& values) const {
    std::vector<std::string> texts;
    std::ranges::transform(values, std::back_inserter(texts), *this);
    return "[" + c10::Join(", ", texts) + "]";
  }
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
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << kChecksumPrefix << std::hex << std::setfill('0') << std::setw(8) << sum;
  return add(std::move(name), text.str());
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
                 ? c10::str(name, " ", theirs, ", not ", ours)
                 : "other " + name;
    }
  }
  return std::nullopt;
}

} // namespace liestack
