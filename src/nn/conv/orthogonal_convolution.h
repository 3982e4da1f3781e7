#pragma once

#include "nn/conv/geometry.h"

#include <array>
#include <mutex>
#include <optional>

namespace liestack::detail {

/// The arguments of an orthogonal convolution, with an entry for each axis in each list.
struct ConvArguments {
  int64_t inputs, outputs;
  std::vector<int64_t> kernel, stride, dilation;

  /// Empty for the padding that keeps the size.
  std::vector<int64_t> padding;
  int64_t groups;
  Border border;
};

/// All that an orthogonal convolution is, in C++ and in Python, but for its parameters.
///
/// It composes maps that are each exactly orthogonal on a torus (docs/mathematics.md): a 1×1 `lift`
/// to more channels, `shifts` of half of those by one pixel, and `filters` on patches that do not
/// overlap.
class OrthogonalConvolution {
 public:
  /// The filters, the shifts and the lift. Each holds its matrices as blocks of rows, and is
  /// undefined if there are none.
  using Factors = std::array<at::Tensor, 3>;

  /// It throws if no orthogonal operator has these arguments.
  explicit OrthogonalConvolution(ConvArguments arguments);

  /// How many matrices each factor holds.
  [[nodiscard]] std::array<int64_t, 3> stacks() const;

  /// Random, tagged, and with those `options`.
  [[nodiscard]] Factors new_factors(const at::TensorOptions& options) const;

  /// The kernel of the ordinary convolution. It is kept while autograd and tracers need no new one,
  /// and the factors keep their values.
  [[nodiscard]] at::Tensor kernel(const Factors& factors) const;

  [[nodiscard]] at::Tensor forward(const at::Tensor& input, const Factors& factors,
                                   const at::Tensor& bias) const;

  [[nodiscard]] const ConvGeometry& geometry() const { return geometry_; }

 private:
  void check_is_possible() const;
  [[nodiscard]] int64_t shift_count() const;
  [[nodiscard]] at::Tensor composed(const Factors& factors) const;

  /// In training, a wide layer is quicker if each factor acts on the images than if all are
  /// composed first.
  [[nodiscard]] bool takes_factors_in_turn(const at::Tensor& input, const Factors& factors,
                                           const at::Tensor& bias) const;
  [[nodiscard]] at::Tensor in_turn(const at::Tensor& images, const Factors& factors,
                                   const at::Tensor& bias) const;

  ConvArguments arguments_;
  ConvGeometry geometry_;

  /// The sides of the filters' patches, and the pixels in one.
  std::vector<int64_t> patch_;
  int64_t patch_size_ = 1;

  /// Of one group, with the channels that are shifted.
  int64_t inputs_ = 0, outputs_ = 0, shifted_ = 0;

  mutable std::mutex mutex_;
  mutable Factors kept_factors_;
  mutable at::Tensor kept_kernel_;
};

} // namespace liestack::detail
