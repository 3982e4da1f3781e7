#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace liestack::detail {

/// Where the matrices lie in a weight.
enum class Arrangement : uint8_t {
  Slices,            ///< The slices of `[matrices, rows, ...]`, and otherwise equal blocks of rows.
  Filters,           ///< Always blocks of rows: the groups of a convolution.
  TransposedFilters, ///< Blocks of `[inputs, outputs, ...]`, with a row for each output.
};

/// What a tag says of a weight.
struct Constraint {
  /// 0 for a free weight.
  int64_t matrices = 0;
  Arrangement arrangement = Arrangement::Slices;

  /// Whether each vector has a length of its own.
  bool has_lengths = false;

  explicit operator bool() const { return matrices > 0; }
  bool operator==(const Constraint&) const = default;

  [[nodiscard]] bool fits(const at::Tensor& weight) const {
    return matrices > 0 && weight.dim() >= 2 && weight.size(0) % matrices == 0;
  }

  /// "orthonormal" or "orthogonal"
  [[nodiscard]] const char* adjective() const { return has_lengths ? "orthogonal" : "orthonormal"; }
};

/// As tags and files hold it: "4", or "4,filters,lengths".
std::string text_of(const Constraint& constraint);

/// The inverse of `text_of`. Other text gives a free weight's.
Constraint constraint_in(std::string_view text);

} // namespace liestack::detail
