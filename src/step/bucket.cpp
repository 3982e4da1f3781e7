#include "step/bucket.h"

#include "step/gather.h"
#include "stiefel/tag/drift_watch.h"
#include "support/float_types.h"

#include <ATen/OpMathType.h>
#include <torch/csrc/autograd/variable.h>

namespace liestack::detail {
namespace {

auto state_number(size_t index) {
  return [index](Weight* weight) -> at::Tensor& { return weight->state[index]; };
}

} // namespace

Bucket::Bucket(Weight& first, BatchLimits limits)
    : weights_{&first}, capacity_(first.value.numel() > limits.largest_joined ? 1
                                  : limits.is_queued ? limits.piece / first.value.numel()
                                                     : SIZE_MAX),
      form_(first.value, first.constraint), type_(at::toOpMathType(first.value.scalar_type())) {}

bool Bucket::try_add(Weight& weight) {
  const Weight& like = first();
  const bool fits =
      weights_.size() < capacity_ && weight.rule == like.rule && weight.age == like.age &&
      weight.constraint == like.constraint && weight.value.sizes() == like.value.sizes() &&
      weight.value.dtype() == like.value.dtype() && weight.value.device() == like.value.device() &&
      weight.master.defined() == like.master.defined();
  if (fits) {
    weights_.push_back(&weight);
  }
  return fits;
}

template <typename Member> std::vector<at::Tensor> Bucket::each(const Member& member) const {
  std::vector<at::Tensor> tensors;
  tensors.reserve(weights_.size());
  for (Weight* weight : weights_) {
    tensors.push_back(std::invoke(member, weight));
  }
  return tensors;
}

// Zeros where a weight has no such tensor, and a converted one after a cast or a move.
template <typename Member> void Bucket::fit(const Member& member) {
  const at::Tensor& like = first().value;
  std::vector<at::Tensor> zeros;
  for (size_t i = 0; i < weights_.size(); ++i) {
    at::Tensor& tensor = std::invoke(member, weights_[i]);
    if (!tensor.defined()) {
      zeros = zeros.empty() ? zeros_in_a_row(std::ssize(weights_), like, type_) : std::move(zeros);
      tensor = zeros[i];
    } else if (tensor.scalar_type() != type_ || tensor.device() != like.device()) {
      tensor = tensor.to(like.device(), type_);
    }
  }
}

at::Tensor Bucket::gathered(const std::vector<at::Tensor>& tensors, Scratch& scratch) const {
  const at::Tensor all = gather(tensors, scratch);
  return as_matrices(all.scalar_type() == type_ ? all : all.to(type_), form_);
}

void Bucket::scatter_to(const std::vector<at::Tensor>& tensors, const at::Tensor& matrices) const {
  if (!matrices.is_alias_of(tensors.front())) {
    scatter(from_matrices(matrices, form_, sizes_of_all(std::ssize(tensors), first().value)),
            tensors);
  }
}

void Bucket::open(Scratch& scratch) {
  if (x_.defined()) {
    return;
  }
  const at::Tensor& like = first().value;
  x_ = gathered(each(&Weight::value), scratch);
  if (first().master.defined() && type_ != like.scalar_type()) {
    const at::Tensor master =
        gathered(each([&](Weight* weight) { return weight->master.to(like.device()); }), scratch);
    x_ = refined_by(master, x_, like.scalar_type());
  }
  gradient_ = gathered(each([](Weight* weight) {
                         return weight->gradient.layout() == at::kStrided
                                    ? weight->gradient
                                    : weight->gradient.to_dense();
                       }),
                       scratch);
  for (size_t i = 0; i < first().state.size(); ++i) {
    fit(state_number(i));
    state_.push_back(gathered(each(state_number(i)), scratch));
  }
}

void Bucket::put_aside() {
  x_.reset();
  gradient_.reset();
  state_.clear();
}

size_t Bucket::state_fingerprint() const {
  constexpr size_t kOddFactor = 0x9e3779b97f4a7c15U;
  size_t sum = 1;
  for (const Weight* weight : weights_) {
    for (const at::Tensor& tensor : weight->state) {
      // A part's views are new in each step.
      const bool is_of_part = weight->whole.defined() && tensor.is_view();
      const c10::TensorImpl* address =
          is_of_part ? tensor._base().unsafeGetTensorImpl() : tensor.unsafeGetTensorImpl();
      const c10::VariableVersion& version = address->version_counter();
      sum = (sum * kOddFactor) + std::hash<const void*>()(address);
      sum = (sum * kOddFactor) + (version.enabled() ? version.current_version() : 0);
    }
  }
  return sum;
}

void Bucket::close() {
  scatter_to(each(&Weight::value), x_);
  for (size_t i = 0; i < state_.size(); ++i) {
    scatter_to(each(state_number(i)), state_[i]);
  }
  if (type_ != first().value.scalar_type()) {
    fit(&Weight::master);
    scatter_to(each(&Weight::master), x_);
  }
  for (Weight* weight : weights_) {
    ++weight->age;
    torch::autograd::impl::bump_version(weight->parameter());
    record_as_on_manifold(weight->parameter());
  }
  put_aside();
}

} // namespace liestack::detail
