#include "train/resume/sketch.h"

#include "liestack/nn/noise.h"
#include "support/float_types.h"

#include <ATen/ops/cat.h>

namespace liestack::detail {
namespace {

// The length, then four random projections. Each moves by about the length of a change.
at::Tensor sketch_of(const at::Tensor& tensor) {
  constexpr int64_t kProjections = 4;
  const at::Tensor rows =
      tensor.detach().cpu().to(at::kDouble).reshape({tensor.dim() > 0 ? tensor.size(0) : 1, -1});
  const auto normal = [&](uint64_t seed, int64_t size) {
    return Noise(seed).normal_like(rows.new_empty({size, kProjections}));
  };
  return at::cat(
      {rows.norm().view(1), rows.mm(normal(0, rows.size(1))).mul_(normal(1, rows.size(0))).sum(0)});
}

} // namespace

NamedTensors sketch(const NamedTensors& tensors) {
  NamedTensors sketches;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.is_floating_point() && tensor.numel() > 0) {
      sketches[name] = sketch_of(tensor);
    }
  }
  return sketches;
}

std::optional<std::string> first_unlike(const NamedTensors& tensors, const NamedTensors& saved) {
  constexpr double kRounding = 2e-5;
  for (const auto& [name, tensor] : tensors) {
    if (saved.contains(name)) {
      const at::Tensor& expected = saved.at(name);
      const double tolerance = std::max(kRounding, epsilon(tensor.scalar_type()));
      if (!sketch_of(tensor).allclose(expected, 0, tolerance * expected[0].item<double>())) {
        return name;
      }
    }
  }
  return std::nullopt;
}

} // namespace liestack::detail
