#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace liestack {

/// The settings that decide a run's result, by name. A checkpoint holds the description of its run
/// and resumes no other; a program can record the same value beside its results.
class RunDescription {
 public:
  /// `std::monostate` is a setting that was left unset.
  using Value = std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string,
                             std::vector<int64_t>>;

  /// Each value as it is printed, which tells all values apart.
  using Text = std::map<std::string, std::string>;

  /// Adds a setting after those that are there.
  RunDescription& add(std::string name, Value value);

  /// The same for one that may be unset.
  template <typename T> RunDescription& add(std::string name, const std::optional<T>& value) {
    return add(std::move(name), value ? Value(*value) : Value());
  }

  /// Adds a checksum of the shapes and entries of `tensors`.
  RunDescription& add_data(std::string name, const std::vector<at::Tensor>& tensors);

  /// The settings, in the order in which they were added.
  [[nodiscard]] const std::vector<std::pair<std::string, Value>>& settings() const {
    return settings_;
  }

  /// The form in which descriptions are stored and compared.
  [[nodiscard]] Text text() const;

  /// The first way in which the `saved` run differs, such as "seed 0, not 4" or "other data".
  [[nodiscard]] std::optional<std::string> difference_from(const Text& saved) const;

 private:
  std::vector<std::pair<std::string, Value>> settings_;
};

} // namespace liestack
