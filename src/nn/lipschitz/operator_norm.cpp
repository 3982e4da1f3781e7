#include "nn/lipschitz/operator_norm.h"

#include "liestack/nn/noise.h"
#include "support/float_types.h"
#include "support/interrupt.h"

#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/types.h>

#include <numbers>
#include <numeric>

namespace liestack::detail {
namespace {

// The kernel of the same convolution at a stride of 1, on an input whose pixels between two outputs
// have become channels: (the taps' axes)×groups×outputs×inputs.
at::Tensor polyphase_taps(const ConvGeometry& geometry, const at::Tensor& kernel) {
  at::Tensor taps = kernel.unflatten(0, {geometry.groups, -1});
  for (size_t axis = 0; axis < geometry.axes(); ++axis) {
    const auto dim = static_cast<int64_t>(axis + 3);
    const int64_t size = taps.size(dim);
    // The dilation only renames frequencies, but for a factor that it shares with the stride.
    const int64_t common = std::gcd(geometry.stride[axis], geometry.dilation[axis]);
    const int64_t phases = geometry.stride[axis] / common;
    taps = at::constant_pad_nd(taps.movedim(dim, -1), {0, (phases - (size % phases)) % phases})
               .unflatten(-1, {-1, phases})
               .movedim(-1, 2)
               .flatten(2, 3)
               .movedim(-1, dim);
  }
  return taps.movedim({0, 1, 2}, {-3, -2, -1});
}

// The least and the largest squared singular value at evenly spaced `frequencies` of each axis.
std::pair<at::Tensor, at::Tensor> range_of_gains(const at::Tensor& taps,
                                                 at::IntArrayRef frequencies) {
  at::Tensor turns = taps.new_zeros({1, 1}); // For each frequency and tap.
  for (int64_t axis = 0; const int64_t count : frequencies) {
    // A real kernel has the same gains at the opposite frequency.
    const int64_t needed = axis == 0 ? (count / 2) + 1 : count;
    const at::Tensor own =
        at::arange(needed, taps.options()).outer(at::arange(taps.size(axis++), taps.options())) /
        count;
    turns = (turns.unsqueeze(1).unsqueeze(3) + own.unsqueeze(1)).flatten(2).flatten(0, 1);
  }
  const at::Tensor listed = taps.flatten(0, -4);
  std::vector<at::Tensor> gains;
  constexpr int64_t kEntriesAtOnce = int64_t{1} << 20;
  for (const at::Tensor& angles :
       (2 * std::numbers::pi * turns).split(1 + (kEntriesAtOnce / listed[0].numel()))) {
    allow_interrupt();
    const at::Tensor symbols = at::complex(at::tensordot(angles.cos(), listed, 1, 0),
                                           at::tensordot(angles.sin(), listed, 1, 0));
    const at::Tensor wide = symbols.size(-2) > symbols.size(-1) ? symbols.mT() : symbols;
    gains.push_back(at::linalg_eigvalsh(wide.matmul(wide.mH())).flatten());
  }
  const at::Tensor all = at::cat(gains);
  return {all.min(), all.max()};
}

// Aᵀ `outputs` for the `linear` map A of tensors with those `sizes`.
at::Tensor transposed(const Map& linear, const at::Tensor& outputs, at::IntArrayRef sizes) {
  const c10::InferenceMode ordinary_tensors(false);
  const at::AutoGradMode enable_grad(true);
  const at::Tensor input = at::zeros(sizes, outputs.options()).requires_grad_();
  return torch::autograd::grad({linear(input)}, {input}, {outputs.clone()})[0];
}

} // namespace

at::Tensor spectral_bound(const at::Tensor& matrices) {
  return is_finite(matrices) ? at::linalg_matrix_norm(matrices, 2).max() *
                                   (1 + own_error(matrices.size(-1) + matrices.size(-2)))
                             : matrices.new_full({}, NAN);
}

double most_repeats(const ConvGeometry& geometry, at::IntArrayRef sizes) {
  at::DimVector one_channel(sizes.slice(sizes.size() - geometry.axes()));
  one_channel.insert(one_channel.begin(), {1, 1});
  const at::Tensor pixels = at::ones(one_channel, at::kDouble);
  const Map pad = std::bind_front(&ConvGeometry::padded, geometry);
  return std::pow(schur_bound(pad, pixels), 2);
}

// Zero padding gives a part of the convolution on an endless input, and so the bound is the largest
// gain at any frequency. Circular padding, unless it repeats outputs, takes only some frequencies.
at::Tensor fourier_bound(const ConvGeometry& geometry, const at::Tensor& kernel,
                         at::IntArrayRef sizes) {
  if (!is_finite(kernel)) {
    return kernel.new_full({}, NAN);
  }
  const at::Tensor taps = polyphase_taps(geometry, kernel);
  const at::IntArrayRef pixels = sizes.slice(sizes.size() - geometry.axes());
  bool is_on_torus = geometry.border == Border::Circular;
  for (size_t axis = 0; axis < geometry.axes(); ++axis) {
    is_on_torus = is_on_torus && pixels[axis] % geometry.stride[axis] == 0 &&
                  geometry.before[axis] + geometry.after[axis] <
                      geometry.extent(axis, kernel.size(static_cast<int64_t>(axis + 2)));
  }
  const auto squared_bound = [&](int64_t samples_per_degree) {
    std::vector<int64_t> frequencies;
    // Between its samples, a squared gain strays from their middle by at most this many times as
    // much as they do (Ehlich and Zeller).
    double overshoot = 1;
    for (size_t axis = 0; axis < geometry.axes(); ++axis) {
      const int64_t degree = taps.size(static_cast<int64_t>(axis)) - 1;
      const int64_t samples = (samples_per_degree * degree) + 1;
      const int64_t outputs = pixels[axis] / geometry.stride[axis];
      const bool takes_all = is_on_torus && geometry.dilation[axis] == 1 && outputs <= samples;
      frequencies.push_back(takes_all ? outputs : samples);
      overshoot /= takes_all ? 1
                             : std::cos(std::numbers::pi * static_cast<double>(degree) /
                                        static_cast<double>(samples));
    }
    const auto [least, most] = range_of_gains(taps, frequencies);
    const at::Tensor bound = ((most + least) + (overshoot * (most - least))) / 2;
    return std::pair(bound * (1 + (overshoot * own_error(kernel.numel()))),
                     (bound <= 1.0001 * most).item<bool>());
  };
  // The fewest samples do for a kernel whose gains are all alike.
  const auto [first, is_tight] = squared_bound(2);
  const bool repeats = !is_on_torus && geometry.border != Border::Zeros;
  return ((is_tight ? first : squared_bound(8).first) *
          (repeats ? most_repeats(geometry, sizes) : 1))
      .sqrt();
}

double tightened_bound(double bound, const Map& linear, const at::Tensor& row) {
  constexpr int64_t kLargestWrittenOut = 8192;
  constexpr double kAcceptedExcess = 1.2;
  const at::Tensor output = linear(row);
  const bool by_outputs = output.numel() < row.numel();
  const at::Tensor like = by_outputs ? output : row;
  const int64_t side = like.numel();
  if (side > kLargestWrittenOut || !(bound > 0)) {
    return bound;
  }
  // AAᵀ or AᵀA, whichever is the smaller, on rows of that length.
  const auto gram = [&](const at::Tensor& flat) {
    const at::Tensor rows = flat.unflatten(1, like.sizes().slice(1));
    at::DimVector sizes(row.sizes());
    sizes[0] = flat.size(0);
    return (by_outputs ? linear(transposed(linear, rows, sizes))
                       : transposed(linear, linear(rows), sizes))
        .flatten(1);
  };
  at::Tensor probe = Noise(0).normal_like(like.flatten(1));
  double least = 0;
  for (int step = 0; step < 50 && kAcceptedExcess * least < bound; ++step) {
    probe = gram(probe / probe.norm());
    least = std::sqrt(probe.norm().item<double>());
  }
  const double guess = 1.1 * least;
  if (!(kAcceptedExcess * least < bound)) {
    return bound;
  }
  // The guess is a bound if guess² I − AᵀA has a Cholesky factor.
  const at::Tensor rest = at::eye(side, row.options());
  for (const at::Tensor& units : rest.split(32)) {
    allow_interrupt();
    units.sub_(gram(units), 1 / (guess * guess));
  }
  const bool holds = std::get<1>(at::linalg_cholesky_ex(rest)).item<int>() == 0;
  return holds ? guess * (1 + own_error(side * side)) : bound;
}

double schur_bound(const Map& linear, const at::Tensor& input) {
  const at::Tensor of_rows = linear(at::ones_like(input));
  const at::Tensor of_columns = transposed(linear, at::ones_like(of_rows), input.sizes());
  return (of_rows.abs().max() * of_columns.abs().max()).sqrt().item<double>() *
         (1 + own_error(input.numel()));
}

} // namespace liestack::detail
