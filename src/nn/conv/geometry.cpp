#include "nn/conv/geometry.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/conv1d.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/conv3d.h>
#include <ATen/ops/pad.h>

#include <algorithm>
#include <array>

namespace liestack::detail {
namespace {

constexpr std::array kBorderNames{"zeros", "circular", "reflect", "replicate"};

// Torch's circular padding is slower, and wraps round only once.
at::Tensor wrapped(const at::Tensor& input, int64_t dim, int64_t before, int64_t after) {
  TORCH_CHECK(input.sym_size(dim) > 0, "an axis without pixels cannot be padded, got shape ",
              input.sym_sizes());
  at::Tensor turns = input;
  while (turns.sym_size(dim) < std::max(before, after)) {
    turns = at::cat({turns, turns}, dim);
  }
  c10::SmallVector<at::Tensor, 3> parts;
  if (before > 0) {
    parts.push_back(turns.slice(dim, -before));
  }
  parts.push_back(input);
  if (after > 0) {
    parts.push_back(turns.slice(dim, 0, after));
  }
  return parts.size() == 1 ? input : at::cat(at::TensorList(parts), dim);
}

} // namespace

Border border_named(const std::string& name) {
  const auto* found = std::ranges::find(kBorderNames, name);
  TORCH_CHECK(found != kBorderNames.end(), R"(padding_mode must be "circular" or "zeros", got ")",
              name, '"');
  return static_cast<Border>(found - kBorderNames.begin());
}

void ConvGeometry::pad_to_keep_size(at::IntArrayRef kernel) {
  before = after = std::vector<int64_t>(axes());
  for (size_t axis = 0; axis < axes(); ++axis) {
    const int64_t needed = std::max<int64_t>(0, extent(axis, kernel[axis]) - stride[axis]);
    after[axis] = (needed + 1) / 2;
    before[axis] = stride[axis] == 1 ? needed / 2 : after[axis];
  }
}

void ConvGeometry::pad_as_listed(at::IntArrayRef ends) {
  before = after = std::vector<int64_t>(axes());
  for (size_t axis = 0; axis < axes(); ++axis) {
    before[axis] = ends.at(2 * (axes() - 1 - axis));
    after[axis] = ends.at((2 * (axes() - 1 - axis)) + 1);
  }
}

at::Tensor ConvGeometry::padded(at::Tensor input) const {
  std::vector<int64_t> ends;
  for (size_t axis = 0; axis < axes(); ++axis) {
    ends.insert(ends.begin(), {before[axis], after[axis]});
    if (border == Border::Circular) {
      input = wrapped(input, static_cast<int64_t>(axis - axes()), before[axis], after[axis]);
    }
  }
  return border == Border::Circular
             ? input
             : at::pad(input, ends,
                       border == Border::Zeros ? "constant"
                                               : kBorderNames.at(static_cast<size_t>(border)));
}

at::Tensor ConvGeometry::convolve(const at::Tensor& input, const at::Tensor& kernel,
                                  const at::Tensor& bias) const {
  const bool pads_itself = border == Border::Zeros && before == after;
  const at::Tensor x = pads_itself ? input : padded(input);
  const std::vector padding = pads_itself ? before : std::vector<int64_t>(axes());
  switch (axes()) {
  case 1:
    return at::conv1d(x, kernel, bias, stride, padding, dilation, groups);
  case 2:
    return at::conv2d(x, kernel, bias, stride, padding, dilation, groups);
  default:
    return at::conv3d(x, kernel, bias, stride, padding, dilation, groups);
  }
}

} // namespace liestack::detail
