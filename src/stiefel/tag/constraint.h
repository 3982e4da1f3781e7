#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace liestack::detail {

/// Where the matrices lie in a weight.
enum class Arrangement : uint8_t {
  Slices,            ///< The slices of `[matrices, rows, ...]`, and otherwise equal blocks of rows.
  Filters,           ///< Always blocks of rows: the groups of a convolution.
  TransposedFilters, ///< Blocks of `[inputs, outputs, ...]`, with a row for each output.
  Columns, ///< The slices of `[matrices, inputs, outputs]`, or blocks of a matrix's columns.
};

/// What a tag says of a weight.
struct Constraint {
  /// 0 for a free weight.
  int64_t matrices = 0;
  Arrangement arrangement = Arrangement::Slices;

  /// Whether each vector has a length of its own.
  bool has_lengths = false;

  /// The size of each block, if they are not all equal.
  std::vector<int64_t> blocks = {};

  explicit operator bool() const { return matrices > 0; }
  bool operator==(const Constraint&) const = default;

  /// The dimension of `weight` that is divided among the matrices.
  [[nodiscard]] int64_t divided_dimension(const at::Tensor& weight) const {
    return arrangement == Arrangement::Columns && weight.dim() == 2 ? 1 : 0;
  }

  [[nodiscard]] bool fits(const at::Tensor& weight) const;

  /// "orthonormal" or "orthogonal"
  [[nodiscard]] const char* adjective() const { return has_lengths ? "orthogonal" : "orthonormal"; }
};

/// Equal matrices that lie side by side in a weight. All of the geometry works on such a part.
struct Part {
  /// A view of this part of the weight, or of a tensor of its shape.
  [[nodiscard]] at::Tensor of(const at::Tensor& whole) const {
    return size > 0 && whole.defined()
               ? whole.narrow(constraint.divided_dimension(whole), begin, size)
               : whole;
  }

  Constraint constraint;

  /// Both are 0 if the part is the whole weight.
  int64_t begin = 0, size = 0;
};

/// There is one part, unless the blocks are unequal.
std::vector<Part> parts_of(const Constraint& constraint);

/// As tags and files hold it: "4", "4,filters,lengths" or "64+16+16,columns".
std::string text_of(const Constraint& constraint);

/// The inverse of `text_of`. Other text gives a free weight's.
Constraint constraint_in(std::string_view text);

} // namespace liestack::detail
