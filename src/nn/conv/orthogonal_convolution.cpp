#include "nn/conv/orthogonal_convolution.h"

#include "backend/exact_scope.h"
#include "backend/products.h"
#include "nn/random/initialize.h"

#include <ATen/OpMathType.h>
#include <ATen/TracerMode.h>
#include <ATen/autocast_mode.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/accumulate.h>

#include <cstring>
#include <numeric>

namespace liestack::detail {
namespace {

// taps · factor, where each group has its own. `taps` is groups×…×channels.
at::Tensor times_for_each_group(const at::Tensor& taps, const at::Tensor& factor) {
  const at::Tensor rows = taps.flatten(1, -2);
  const at::Tensor product = factor.size(0) == 1
                                 ? training_linear(rows.squeeze(0), factor.squeeze(0).t(), {})
                                 : rows.bmm(factor);
  at::DimVector sizes(taps.sizes());
  sizes.back() = -1;
  return product.view(sizes);
}

// The taps after x ↦ (I − P) x + shift(P x) along `dim`, where P projects on the rows of `half`.
at::Tensor with_shift(const at::Tensor& taps, const at::Tensor& half, int64_t dim) {
  const at::Tensor moved = times_for_each_group(times_for_each_group(taps, half.mT()), half);
  const at::Tensor none = at::zeros_like(moved.detach().narrow(dim, 0, 1));
  return at::cat({taps - moved, none}, dim).add_(at::cat({none, moved}, dim));
}

bool is_learning(const at::Tensor& factor) {
  return factor.defined() && at::GradMode::is_enabled() && factor.requires_grad();
}

// A traced or compiled graph has to serve other sizes too.
bool is_traced(const at::Tensor& input) {
  return at::tracer::impl::is_dispatch_enabled() || input.key_set().has(at::DispatchKey::Python) ||
         !input.sym_numel().maybe_as_int();
}

// By value, since a write through `data` leaves no other trace.
bool is_unchanged(const at::Tensor& factor, const at::Tensor& kept) {
  if (!factor.defined() || !kept.defined()) {
    return factor.defined() == kept.defined();
  }
  if (factor.dtype() != kept.dtype() || factor.device() != kept.device() ||
      factor.sizes() != kept.sizes()) {
    return false;
  }
  return factor.is_cpu() && factor.is_contiguous()
             ? std::memcmp(factor.const_data_ptr(), kept.const_data_ptr(), kept.nbytes()) == 0
             : factor.equal(kept);
}

} // namespace

OrthogonalConvolution::OrthogonalConvolution(ConvArguments arguments)
    : arguments_(std::move(arguments)),
      geometry_{arguments_.stride, arguments_.dilation, arguments_.groups,
                arguments_.border, arguments_.padding,  arguments_.padding} {
  const auto& [inputs, outputs, kernel, stride, dilation, padding, groups, border] = arguments_;
  TORCH_CHECK(inputs > 0 && outputs > 0 && groups > 0 && inputs % groups == 0 &&
                  outputs % groups == 0,
              "the channels must be positive multiples of groups, got ", inputs, " and ", outputs,
              " with groups ", groups);
  for (const auto& [name, list, least] : {std::tuple("kernel_size", kernel, 1),
                                          {"stride", stride, 1},
                                          {"dilation", dilation, 1},
                                          {"padding", padding, 0}}) {
    TORCH_CHECK(list.empty() || std::ranges::min(list) >= least, name, " must be at least ", least,
                ", got ", at::IntArrayRef(list));
  }
  if (padding.empty()) {
    geometry_.pad_to_keep_size(kernel);
  }
  // Dilated taps reach only some of the pixels between two outputs.
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    patch_.push_back(std::min(kernel[axis], stride[axis] / std::gcd(stride[axis], dilation[axis])));
  }
  patch_size_ = c10::multiply_integers(patch_);
  inputs_ = inputs / groups;
  outputs_ = outputs / groups;
  shifted_ = patch_ == kernel ? inputs_ : std::max(inputs_, outputs_ / patch_size_);
  check_is_possible();
}

void OrthogonalConvolution::check_is_possible() const {
  const auto& [inputs, outputs, kernel, stride, dilation, padding, groups, border] = arguments_;
  TORCH_CHECK(
      border == Border::Circular || border == Border::Zeros,
      R"(padding_mode must be "circular" or "zeros": the others repeat pixels, which stretches distances)");
  const bool has_more_outputs = outputs_ > inputs_ * patch_size_;
  TORCH_CHECK(!has_more_outputs || patch_size_ == c10::multiply_integers(stride),
              "no orthogonal convolution has ", outputs, " output channels with kernel_size ",
              at::IntArrayRef(kernel), ", stride ", at::IntArrayRef(stride), " and dilation ",
              at::IntArrayRef(dilation),
              ": it would skip pixels, and those that it reads can fill only ",
              inputs * patch_size_, " channels");
  for (size_t axis = 0; border == Border::Circular && axis < kernel.size(); ++axis) {
    const int64_t both = geometry_.before[axis] + geometry_.after[axis];
    const int64_t extent = geometry_.extent(axis, kernel[axis]);
    TORCH_CHECK(both < extent, "circular padding of ", at::IntArrayRef(padding),
                " would repeat outputs, which stretches distances: leave padding unset");
    TORCH_CHECK(!has_more_outputs || both >= extent - stride[axis], "circular padding of ",
                at::IntArrayRef(padding),
                " would drop outputs, which a layer that adds channels "
                "needs to keep distances: leave padding unset, or pad with zeros");
  }
}

// One channel has no half to shift.
int64_t OrthogonalConvolution::shift_count() const {
  return shifted_ == 1 ? 0 : c10::sum_integers(arguments_.kernel) - c10::sum_integers(patch_);
}

std::array<int64_t, 3> OrthogonalConvolution::stacks() const {
  // With patches of one pixel, the filters can do the lift's work.
  const bool has_lift = shifted_ > inputs_ && patch_size_ > 1;
  const int64_t groups = arguments_.groups;
  return {groups, shift_count() * groups, has_lift ? groups : 0};
}

OrthogonalConvolution::Factors OrthogonalConvolution::new_factors(
    const at::TensorOptions& options) const {
  const auto drawn = [&](int64_t count, int64_t rows, int64_t columns) {
    if (count == 0) {
      return at::Tensor();
    }
    at::Tensor factor = at::randn({count * rows, columns}, options);
    make_orthonormal(factor, OrthonormalOptions().stack(count));
    return factor;
  };
  const auto [filters, shifts, lifts] = stacks();
  return {drawn(filters, outputs_, (lifts > 0 ? shifted_ : inputs_) * patch_size_),
          drawn(shifts, shifted_ / 2, shifted_), drawn(lifts, shifted_, inputs_)};
}

at::Tensor OrthogonalConvolution::composed(const Factors& factors) const {
  const FullPrecision scope;
  const auto& [filters, shifts, lift] = factors;
  TORCH_CHECK(!filters.is_complex(), "an orthogonal convolution must be real");
  const int64_t groups = arguments_.groups;
  const auto exact = [](const at::Tensor& factor) {
    return factor.to(at::toOpMathType(factor.scalar_type()));
  };

  // The taps are groups×(the kernel's axes)×rows×(the shifted channels).
  at::DimVector sizes{groups, outputs_, -1};
  sizes.insert(sizes.end(), patch_.begin(), patch_.end());
  const bool shifts_outputs = shifted_ > inputs_ && !lift.defined();
  const std::array<int64_t, 2> channels{shifts_outputs ? -1 : -2, shifts_outputs ? -2 : -1};
  at::Tensor taps = exact(filters).reshape(sizes).movedim({1, 2}, channels).contiguous();

  const std::vector<at::Tensor> halves =
      shifts.defined() ? exact(shifts).reshape({shift_count(), groups, -1, shifted_}).unbind()
                       : std::vector<at::Tensor>();
  auto half = halves.begin();
  for (size_t axis = 0; axis < patch_.size(); ++axis) {
    const auto dim = static_cast<int64_t>(axis + 1);
    const int64_t missing = arguments_.kernel[axis] - patch_[axis];
    if (shifts.defined()) {
      for (int64_t i = 0; i < missing; ++i) {
        taps = with_shift(taps, *half++, dim);
      }
    } else if (missing > 0) {
      taps = at::constant_pad_nd(taps.transpose(dim, -1), {missing / 2, (missing + 1) / 2})
                 .transpose(dim, -1);
    }
  }
  if (lift.defined()) {
    taps = times_for_each_group(taps, exact(lift).reshape({groups, shifted_, inputs_}));
  }
  return taps.movedim(channels, {1, 2})
      .clone(at::MemoryFormat::Contiguous)
      .flatten(0, 1)
      .to(filters.dtype());
}

at::Tensor OrthogonalConvolution::kernel(const Factors& factors) const {
  const auto must_be_seen = [](const at::Tensor& factor) {
    return is_learning(factor) || (factor.defined() && is_watched(factor));
  };
  if (std::ranges::any_of(factors, must_be_seen)) {
    return composed(factors);
  }
  const std::scoped_lock lock(mutex_);
  if (!std::ranges::equal(factors, kept_factors_, is_unchanged)) {
    // So that a later pass, outside inference mode, can save it for its backward.
    const c10::InferenceMode ordinary_tensors(false);
    const c10::NoGradGuard no_grad;
    Factors copies;
    std::ranges::transform(factors, copies.begin(), [](const at::Tensor& factor) {
      return factor.defined() ? factor.clone(at::MemoryFormat::Contiguous) : factor;
    });
    kept_kernel_ = composed(copies);
    kept_factors_ = copies;
  }
  return kept_kernel_;
}

bool OrthogonalConvolution::takes_factors_in_turn(const at::Tensor& input, const Factors& factors,
                                                  const at::Tensor& bias) const {
  // In half precision each factor would add its rounding. Only CPUs have been timed.
  const at::ScalarType type = factors[0].scalar_type();
  if (std::ranges::none_of(factors, is_learning) || is_traced(input) || !input.is_cpu() ||
      at::autocast::is_autocast_enabled(at::kCPU) || (type != at::kFloat && type != at::kDouble) ||
      geometry_.border != Border::Circular || shift_count() == 0) {
    return false;
  }
  // Torch's convolution explains these mistakes.
  if (input.scalar_type() != type ||
      input.size(-1 - static_cast<int64_t>(geometry_.axes())) != arguments_.inputs ||
      (bias.defined() &&
       (bias.scalar_type() != type || bias.sizes() != at::IntArrayRef(arguments_.outputs)))) {
    return false;
  }
  int64_t taps = 1;
  int64_t shifted_taps = 0;
  for (size_t axis = 0; axis < geometry_.axes(); ++axis) {
    const int64_t side = arguments_.kernel[axis];
    if (geometry_.stride[axis] > 1 ||
        geometry_.before[axis] + geometry_.after[axis] + 1 != geometry_.extent(axis, side)) {
      return false;
    }
    shifted_taps += taps * side * (side - 1) / 2;
    taps *= side;
  }
  // In multiplications. A shift's passes over memory take as long as 64 for each entry.
  const int64_t pixels = input.numel() / arguments_.inputs;
  const int64_t pairs = inputs_ * outputs_;
  return pixels > 0 && pixels * (pairs + (shift_count() * shifted_ * (shifted_ + 64))) <
                           pairs * ((pixels * taps) + (shifted_taps * shifted_));
}

at::Tensor OrthogonalConvolution::in_turn(const at::Tensor& images, const Factors& factors,
                                          const at::Tensor& bias) const {
  const int64_t groups = arguments_.groups;
  const at::Tensor filters = factors[0].reshape({groups, outputs_, inputs_}).mT();
  const std::vector halves = factors[1].reshape({shift_count(), groups, -1, shifted_}).unbind();
  std::vector<size_t> axis_of;
  at::DimVector dims;
  for (size_t axis = 0; axis < geometry_.axes(); ++axis) {
    axis_of.insert(axis_of.end(), arguments_.kernel[axis] - 1, axis);
    dims.push_back(static_cast<int64_t>(axis + 2));
  }

  // It is groups×images×(the axes)×channels, and a copy, so the caller may overwrite the images.
  at::Tensor x = images.unflatten(1, {groups, inputs_})
                     .movedim({1, 2}, {0, -1})
                     .clone(at::MemoryFormat::Contiguous);
  const bool shifts_outputs = shifted_ > inputs_;
  x = shifts_outputs ? times_for_each_group(x, filters) : x;
  for (size_t turn = 0; turn < halves.size(); ++turn) {
    const size_t i = shifts_outputs ? turn : halves.size() - 1 - turn;
    const size_t axis = axis_of[i];
    const at::Tensor half = times_for_each_group(x, halves[i].mT());
    x = x +
        times_for_each_group(half.roll(-geometry_.dilation[axis], dims[axis]) - half, halves[i]);
  }
  x = shifts_outputs ? x : times_for_each_group(x, filters);
  x = x.roll(geometry_.before, dims).movedim(0, -2).flatten(-2);
  return (bias.defined() ? x + bias : x).movedim(-1, 1).clone(images.suggest_memory_format());
}

at::Tensor OrthogonalConvolution::forward(const at::Tensor& input, const Factors& factors,
                                          const at::Tensor& bias) const {
  const auto axes = static_cast<int64_t>(geometry_.axes());
  TORCH_CHECK(input.dim() == axes + 1 || input.dim() == axes + 2, "a convolution along ", axes,
              " axes takes inputs of ", axes + 1, " or ", axes + 2, " dimensions, got shape ",
              input.sym_sizes());
  for (int64_t axis = 0; geometry_.border == Border::Circular && axis < axes; ++axis) {
    const int64_t stride = geometry_.stride[axis];
    TORCH_CHECK(stride == 1 || input.sym_size(axis - axes) % stride == 0,
                "with circular padding, a convolution is orthogonal only if its stride ",
                at::IntArrayRef(geometry_.stride), " divides the input's size, got shape ",
                input.sym_sizes(), ": pad with zeros instead");
  }
  if (takes_factors_in_turn(input, factors, bias)) {
    return input.dim() == axes + 2 ? in_turn(input, factors, bias)
                                   : in_turn(input.unsqueeze(0), factors, bias).squeeze(0);
  }
  return geometry_.convolve(input, kernel(factors), bias);
}

} // namespace liestack::detail
