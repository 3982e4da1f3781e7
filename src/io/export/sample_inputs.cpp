#include "io/export/sample_inputs.h"

#include "io/export/hollow.h"
#include "io/export/nested.h"
#include "liestack/nn/noise.h"

#include <ATen/EmptyTensor.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>

#include <numeric>

namespace liestack::detail {
namespace {

// By the nearest entry, which keeps sorted lengths sorted and a causal mask's diagonal open.
at::Tensor resampled(at::Tensor tensor, at::IntArrayRef sizes) {
  if (tensor.numel() == 0) {
    return tensor.new_zeros(sizes);
  }
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (sizes[d] != tensor.size(d)) {
      tensor =
          tensor.index_select(d, (at::arange(sizes[d]) * tensor.size(d)).div(sizes[d], "floor"));
    }
  }
  return tensor;
}

at::Tensor refilled(const at::Tensor& given, Values values, const Noise& noise) {
  const at::Tensor uniform = noise.uniform_like(at::empty(given.sizes()));
  const bool high = values == Values::Large;
  if (given.scalar_type() == at::kBool) {
    return uniform < (values == Values::Random ? 0.5 : values == Values::Sparse ? 0.2 : high);
  }
  if (given.is_floating_point() || given.is_complex()) {
    const at::Tensor normal = noise.fork(0).normal_like(uniform);
    return values == Values::Random   ? normal
           : values == Values::Sparse ? normal * (uniform < 0.5)
           : values == Values::Least  ? normal * 0
                                      : (normal.abs() + 1) * (high ? 100 : -100);
  }
  const int64_t least = std::min<int64_t>(given.min().item<int64_t>(), 1);
  const double span = given.max().item<double>() - static_cast<double>(least);
  const at::Tensor drawn = (uniform.to(at::kDouble) * (span + 1)).floor() + least;
  return values == Values::Random ? drawn
         : values == Values::Sparse
             ? std::get<0>(drawn.flatten().sort(0, /*descending=*/true)).view_as(drawn)
             : drawn.fill_(static_cast<double>(least) + (high ? span : 0));
}

std::vector<int64_t> strides_for(at::IntArrayRef sizes, Strides strides) {
  std::vector<size_t> fastest_first(sizes.size());
  std::iota(fastest_first.rbegin(), fastest_first.rend(), 0);
  if (strides == Strides::Reversed) {
    std::ranges::reverse(fastest_first);
  } else if (strides == Strides::ChannelsLast && sizes.size() > 2) {
    std::rotate(fastest_first.begin(), fastest_first.end() - 2, fastest_first.end() - 1);
  }
  std::vector<int64_t> result(sizes.size());
  int64_t stride = strides == Strides::Broadcast ? 0 : strides == Strides::Spaced ? 2 : 1;
  for (const size_t dimension : fastest_first) {
    result[dimension] = stride;
    stride *= std::max<int64_t>(sizes[dimension], 1);
  }
  return result;
}

} // namespace

SampleInputs::SampleInputs(std::vector<c10::IValue> example)
    : arguments_(std::move(example)), tensors_(tensors_within(arguments_)) {
  with_tensors(arguments_, [] { return at::empty({}); }); // Refuses an undefined one.
  TORCH_CHECK(!tensors_.empty(), "the example must hold at least one tensor");
  for (size_t input = 0; input < tensors_.size(); ++input) {
    TORCH_CHECK(tensors_[input].layout() == at::kStrided,
                "the example's tensors must be dense, got ", tensors_[input].layout());
    for (int64_t dimension = 0; dimension < tensors_[input].dim(); ++dimension) {
      shape_.push_back(tensors_[input].size(dimension));
      places_.push_back({input, dimension});
    }
  }
}

double SampleInputs::entries(const Shape& shape) const {
  std::vector<double> counts(tensors_.size(), 1);
  for (size_t i = 0; i < shape.size(); ++i) {
    counts[places_[i].input] *= static_cast<double>(shape[i]);
  }
  return std::accumulate(counts.begin(), counts.end(), 0.0);
}

at::Tensor SampleInputs::meta_input(size_t input, at::IntArrayRef sizes, const Form& form) const {
  const at::Tensor& example = tensors_[input];
  const bool is_strided = form.strided_input.value_or(input) == input;
  return at::detail::empty_strided_meta(
      sizes, strides_for(sizes, is_strided ? form.strides : Strides::Contiguous),
      example.is_floating_point() && form.float_type ? *form.float_type : example.scalar_type());
}

std::vector<c10::IValue> SampleInputs::make_hollow(const Shape& shape, const Form& form) const {
  size_t input = 0;
  const int64_t* sizes = shape.data();
  return with_tensors(arguments_, [&] {
    const at::Tensor& example = tensors_[input];
    const at::Tensor meta = meta_input(input++, {sizes, example.sizes().size()}, form);
    sizes += example.dim();
    return hollow_like(meta, example.device());
  });
}

std::vector<c10::IValue> SampleInputs::make(const Shape& shape, Values values,
                                            const Form& form) const {
  size_t input = 0;
  const int64_t* sizes = shape.data();
  return with_tensors(arguments_, [&] {
    const at::Tensor& example = tensors_[input++];
    at::Tensor tensor = resampled(example.detach().cpu(), {sizes, example.sizes().size()});
    sizes += example.dim();
    if (at::isIntegralType(tensor.scalar_type(), /*includeBool=*/false) && tensor.numel() > 0) {
      // These may be lengths or positions along a dimension that has shrunk.
      const auto most = tensor.max().item<int64_t>();
      for (size_t i = 0; i < shape.size(); ++i) {
        if (shape[i] < shape_[i] && most <= shape_[i]) {
          const bool may_be_positions = tensor.min().item<int64_t>() <= 0 && most < shape_[i];
          tensor = tensor.clamp_max(std::min(most, shape[i] - (may_be_positions ? 1 : 0)));
        }
      }
    }
    if (values != Values::Given && tensor.numel() > 0) {
      tensor = refilled(tensor, values, Noise(input));
    }
    const at::Tensor meta = meta_input(input - 1, tensor.sizes(), form);
    at::Tensor made = example.new_empty_strided(meta.sizes(), meta.strides(), meta.scalar_type());
    if (form.strides == Strides::Shifted && form.strided_input == input - 1) {
      constexpr int64_t kOffset = 16; // Aligned for a view as any wider type.
      made = made.new_empty({kOffset + made.numel()})
                 .as_strided(meta.sizes(), meta.strides(), kOffset);
    }
    if (made.numel() > 1 && made.stride(0) == 0) {
      return made.fill_(tensor.flatten()[0]); // All of its entries are one.
    }
    return made.copy_(tensor);
  });
}

} // namespace liestack::detail
