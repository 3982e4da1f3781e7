#include "optim/bucket.h"

#include "liestack/stiefel/geometry.h"
#include "stiefel/matrices.h"
#include "support/fail.h"
#include "support/vectorize.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/variable.h>

#include <cmath>
#include <cstring>

namespace liestack::detail {
namespace {

// Above this size the products outweigh the cost of calling them, and batching only adds copies.
constexpr int64_t kLargestBatched = 8192;

bool are_plain_rows(const std::vector<at::Tensor>& tensors, at::ScalarType type) {
  return std::ranges::all_of(tensors, [&](const at::Tensor& tensor) {
    return is_plain(tensor) && tensor.is_contiguous() && tensor.scalar_type() == type;
  });
}

} // namespace

Bucket::Bucket(const at::Tensor& parameter, size_t group, int64_t age)
    : parameters_{parameter}, group_(group), age_(age), stack_(tagged_stack(parameter)),
      rows_(rows_per_matrix(parameter, stack_)), type_(at::toOpMathType(parameter.scalar_type())) {}

bool Bucket::try_add(const at::Tensor& parameter, size_t group, int64_t age) {
  const at::Tensor& first = parameters_.front();
  const bool fits = parameter.numel() <= kLargestBatched && group == group_ && age == age_ &&
                    parameter.sizes() == first.sizes() && parameter.dtype() == first.dtype() &&
                    parameter.device() == first.device() && parameter.name() == first.name();
  if (fits) {
    parameters_.push_back(parameter);
  }
  return fits;
}

at::Tensor Bucket::gather(Algebra& algebra, const std::vector<at::Tensor>& tensors) const {
  const int64_t count = std::ssize(tensors);
  at::Tensor all = tensors.front();
  if (count > 1 && are_plain_rows(tensors, type_)) {
    const at::Tensor& first = tensors.front();
    all = algebra.scratch_like(first.view({1, -1}).expand({count, -1}));
    auto* bytes = static_cast<char*>(all.data_ptr());
    for_each_item(count, first.numel(), [&, size = first.nbytes()](int64_t i) {
      std::memcpy(bytes + (i * size), tensors[i].const_data_ptr(), size);
    });
  } else if (count > 1) {
    all = at::cat(tensors);
  }
  return as_matrices(all.scalar_type() == type_ ? all : all.to(type_), count * stack_, rows_);
}

void Bucket::scatter(const at::Tensor& matrices, const std::vector<at::Tensor>& tensors) const {
  const at::Tensor& first = tensors.front();
  if (matrices.is_alias_of(first)) {
    return;
  }
  at::DimVector sizes(first.sizes());
  sizes.insert(sizes.begin(), std::ssize(tensors));
  const at::Tensor all = from_matrices(matrices, rows_, sizes);
  if (all.is_contiguous() && are_plain_rows(tensors, type_)) {
    const auto* bytes = static_cast<const char*>(all.const_data_ptr());
    for_each_item(std::ssize(tensors), first.numel(), [&, size = first.nbytes()](int64_t i) {
      std::memcpy(tensors[i].data_ptr(), bytes + (i * size), size);
    });
  } else {
    at::_foreach_copy_(tensors, all.unbind());
  }
}

void Bucket::fit_state(at::Tensor& state, const at::Tensor& parameter) const {
  if (!state.defined()) {
    state = at::zeros_like(parameter, type_);
  } else if (state.scalar_type() != type_ || state.device() != parameter.device()) {
    state = state.to(parameter.device(), type_);
  }
}

void Bucket::open(Algebra& algebra, const Masters& masters,
                  std::vector<Measurement*>& measurements) {
  std::vector<at::Tensor> values = parameters_;
  std::vector<at::Tensor> gradients;
  gradients.reserve(values.size());
  for (at::Tensor& value : values) {
    const at::Tensor& gradient = value.grad();
    gradients.push_back(gradient.layout() == at::kStrided ? gradient : gradient.to_dense());
    const auto found = has_masters() ? masters.find(value.unsafeGetTensorImpl()) : masters.end();
    if (found != masters.end()) {
      // The master counts only where it still rounds to the weight, which users may overwrite.
      const at::Tensor master = found->second.to(value.device());
      value = at::where(master.to(value.dtype()).eq(value), master, value.to(type_));
    }
  }
  x_ = gather(algebra, values);
  gradient_ = gather(algebra, gradients);
  drift_ = algebra.probe_drift(x_);
  gradient_size_ = algebra.squared_norm(gradient_);
  measurements.insert(measurements.end(), {&drift_, &gradient_size_});
}

bool Bucket::has_drifted() const {
  return !(drift_.value() <= kRoundingEpsilons * epsilon(type_));
}

void Bucket::check() const {
  const at::IntArrayRef sizes = parameters_.front().sizes();
  if (!std::isfinite(gradient_size_.value())) {
    fail<NonFiniteGradientError>("the gradient of the tagged weight of shape ", sizes,
                                 " holds NaN or Inf, or its square overflows. Nothing was changed: "
                                 "skip this batch, or lower the learning rate");
  }
  if (has_drifted()) {
    check_near_manifold(x_, sizes);
  }
}

void Bucket::absorb_rounding() const {
  if (has_drifted()) {
    x_.copy_(nearest_orthonormal(x_));
  }
}

void Bucket::close(Masters& masters) const {
  scatter(x_, parameters_);
  std::vector<at::Tensor> copies;
  for (const at::Tensor& parameter : parameters_) {
    torch::autograd::impl::bump_version(parameter);
    if (has_masters()) {
      at::Tensor& master = masters[parameter.unsafeGetTensorImpl()];
      fit_state(master, parameter);
      copies.push_back(master);
    }
  }
  if (has_masters()) {
    scatter(x_, copies);
  }
}

} // namespace liestack::detail
