#include "train/snapshot_version1.h"

#include "support/checksum.h"
#include "train/snapshot.h"

#include <fmt/format.h>

namespace liestack::detail {
namespace {

constexpr double kUnsetInVersion1 = -1;

// FNV-1a, cut to what a float64 holds exactly.
double hash_in_version1(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325U;
  for (const unsigned char byte : bytes) {
    hash = (hash ^ byte) * 0x100000001b3U;
  }
  return static_cast<double>(hash % (uint64_t{1} << 48U));
}

double number_in_version1(const std::string& name, const RunDescription::Value& value,
                          const std::vector<at::Tensor>& data, at::ScalarType type) {
  if (name == "data") {
    double sum = 0;
    for (const at::Tensor& tensor : data) {
      const at::Tensor held = tensor.is_floating_point() ? tensor.to(type) : tensor;
      sum +=
          held.layout() == at::kStrided ? hash_in_version1(bytes_in(held.cpu().contiguous())) : 0;
    }
    return sum;
  }
  return std::visit(
      [&]<typename T>(const T& held) -> double {
        if constexpr (std::is_arithmetic_v<T>) {
          return static_cast<double>(held);
        } else if constexpr (std::is_same_v<T, std::string>) {
          return name != "optimizer" ? hash_in_version1(held) : held == "SGD" ? 0 : 1;
        }
        return kUnsetInVersion1;
      },
      value);
}

} // namespace

RunDescription::Text description_in_version1(const Snapshot& snapshot, const RunDescription& ours,
                                             const std::vector<at::Tensor>& data,
                                             at::ScalarType type) {
  const NamedTensors numbers = entries_under(snapshot, "settings/");
  RunDescription::Text text = ours.text();
  for (const auto& [name, value] : ours.settings()) {
    const double saved =
        numbers.contains(name) ? numbers.at(name).item<double>() : kUnsetInVersion1;
    if (saved != number_in_version1(name, value, data, type)) {
      text[name] = saved == kUnsetInVersion1 ? "unset" : fmt::format("{}", saved);
    }
  }
  return text;
}

} // namespace liestack::detail
