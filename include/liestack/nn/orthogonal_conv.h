#pragma once

#include <torch/enum.h>
#include <torch/expanding_array.h>
#include <torch/nn/cloneable.h>
#include <torch/nn/pimpl.h>

#include <memory>
#include <variant>

namespace liestack {
namespace detail {
class OrthogonalConvolution;
} // namespace detail

/// Options for a convolution along `D` axes. They mean what they do in `torch::nn::ConvOptions`.
template <size_t D> struct OrthogonalConvOptions {
  /// `torch::kSame`, `torch::kValid`, or the entries to add at both ends of each axis.
  using Padding =
      std::variant<torch::enumtype::kSame, torch::enumtype::kValid, torch::ExpandingArray<D>>;

  /// `torch::kCircular` or `torch::kZeros`.
  using PaddingMode = std::variant<torch::enumtype::kCircular, torch::enumtype::kZeros>;

  OrthogonalConvOptions(int64_t in_channels, int64_t out_channels,
                        torch::ExpandingArray<D> kernel_size)
      : in_channels_(in_channels), out_channels_(out_channels), kernel_size_(kernel_size) {}

  TORCH_ARG(int64_t, in_channels);
  TORCH_ARG(int64_t, out_channels);
  TORCH_ARG(torch::ExpandingArray<D>, kernel_size);
  TORCH_ARG(torch::ExpandingArray<D>, stride) = 1;

  /// By default `torch::kSame`, with which the output's size is the input's over the stride.
  TORCH_ARG(Padding, padding) = torch::enumtype::kSame();
  TORCH_ARG(torch::ExpandingArray<D>, dilation) = 1;
  TORCH_ARG(int64_t, groups) = 1;
  TORCH_ARG(bool, bias) = true;

  /// With zeros, the layer stretches no distance, but shrinks those near the border.
  TORCH_ARG(PaddingMode, padding_mode) = torch::enumtype::kCircular();

 public:
  /// For `padding({1, 2})`.
  OrthogonalConvOptions& padding(std::initializer_list<int64_t> each) {
    return padding(torch::ExpandingArray<D>(each));
  }
};

/// A convolution whose singular values, as an operator on whole inputs, are all 1. Its kernel is
/// composed of tagged matrices, so train it with a Stiefel optimizer. Options for which no such
/// operator exists are refused, and under circular padding so is a size that the stride does not
/// divide.
template <size_t D> class OrthogonalConvImpl : public torch::nn::Cloneable<OrthogonalConvImpl<D>> {
 public:
  OrthogonalConvImpl(int64_t in_channels, int64_t out_channels,
                     torch::ExpandingArray<D> kernel_size)
      : OrthogonalConvImpl(OrthogonalConvOptions<D>(in_channels, out_channels, kernel_size)) {}
  explicit OrthogonalConvImpl(OrthogonalConvOptions<D> options);

  /// Draws new parameters.
  void reset() override;
  void pretty_print(std::ostream& stream) const override;

  torch::Tensor forward(const torch::Tensor& input);

  /// The weight of the ordinary convolution that this one equals. Where autograd needs no new one,
  /// it is kept until a parameter changes, so do not write to it.
  [[nodiscard]] torch::Tensor kernel() const;

  /// For the library's own use.
  [[nodiscard]] const detail::OrthogonalConvolution& convolution() const { return *convolution_; }

  OrthogonalConvOptions<D> options;

  /// The orthonormal factors. All but `filters` are undefined where the shape needs none.
  torch::Tensor filters, shifts, lift;
  torch::Tensor bias;

 private:
  std::shared_ptr<const detail::OrthogonalConvolution> convolution_;
};

using OrthogonalConv1dOptions = OrthogonalConvOptions<1>;
using OrthogonalConv2dOptions = OrthogonalConvOptions<2>;
using OrthogonalConv1dImpl = OrthogonalConvImpl<1>;
using OrthogonalConv2dImpl = OrthogonalConvImpl<2>;

/// A `ModuleHolder` for `OrthogonalConvImpl<1>`.
TORCH_MODULE(OrthogonalConv1d);

/// A `ModuleHolder` for `OrthogonalConvImpl<2>`.
TORCH_MODULE(OrthogonalConv2d);

} // namespace liestack
