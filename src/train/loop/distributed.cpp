#include "support/fail.h"
#include "train/loop/replicas.h"

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/utils.h>

#include <map>

namespace liestack {
namespace {

template <typename Start> void exchange(c10d::Backend& backend, const Start& start) {
  try {
    start()->wait();
  } catch (const std::exception& error) {
    TORCH_CHECK(false, "rank ", backend.getRank(), " of ", backend.getSize(),
                " lost contact with another rank, which has probably died: restart them all (",
                detail::first_line(error), ")");
  }
}

// c10d sums tensors of different strides wrongly, so it only ever gets flat ones.
void sum_over_ranks(const at::Tensor& flat, c10d::Backend& backend) {
  std::vector<at::Tensor> list{flat};
  exchange(backend, [&] { return backend.allreduce(list); });
}

void average_alike(const std::vector<at::Tensor>& parameters, c10d::Backend& backend,
                   double share) {
  std::vector<at::Tensor> pieces;
  std::vector<float> present;
  for (const at::Tensor& parameter : parameters) {
    const at::Tensor& gradient = parameter.grad();
    pieces.push_back(
        (gradient.defined() ? gradient.to_dense() : at::zeros_like(parameter)).flatten());
    present.push_back(gradient.defined() ? 1 : 0);
  }
  const auto count = std::ssize(present);
  pieces.push_back(at::tensor(present).to(pieces.front().options()));
  const at::Tensor flat = at::cat(pieces);
  flat.slice(0, 0, -count).mul_(share);
  sum_over_ranks(flat.is_complex() ? at::view_as_real(flat) : flat, backend);

  const at::Tensor anywhere = flat.slice(0, -count).ne(0).cpu();
  int64_t offset = 0;
  for (int64_t i = 0; i < count; ++i) {
    const at::Tensor& parameter = parameters[i];
    if (anywhere.const_data_ptr<bool>()[i]) {
      at::Tensor& gradient = parameter.mutable_grad();
      if (!gradient.defined() || gradient.layout() != at::kStrided) {
        gradient = at::empty_like(parameter);
      }
      gradient.copy_(flat.narrow(0, offset, parameter.numel()).view(parameter.sizes()));
    }
    offset += parameter.numel();
  }
}

} // namespace

void broadcast_parameters(const std::vector<at::Tensor>& tensors, c10d::Backend& backend) {
  const torch::NoGradGuard no_grad;
  for (const at::Tensor& tensor : tensors) {
    const at::Tensor copy = tensor.clone(at::MemoryFormat::Contiguous);
    std::vector<at::Tensor> list{copy.is_complex() ? at::view_as_real(copy) : copy};
    exchange(backend, [&] { return backend.broadcast(list); });
    tensor.copy_(copy);
  }
}

void average_gradients(const std::vector<at::Tensor>& parameters, c10d::Backend& backend,
                       std::optional<double> share) {
  const torch::NoGradGuard no_grad;
  std::map<at::ScalarType, std::vector<at::Tensor>> by_type;
  for (const at::Tensor& parameter : parameters) {
    by_type[parameter.scalar_type()].push_back(parameter);
  }
  for (const auto& [type, alike] : by_type) {
    average_alike(alike, backend, share.value_or(1.0 / backend.getSize()));
  }
}

namespace detail {

bool Replicas::alone() const {
  return backend_ == nullptr || backend_->getSize() == 1;
}

bool Replicas::is_first() const {
  return alone() || backend_->getRank() == 0;
}

Replicas::Shard Replicas::shard(int64_t rows) const {
  if (alone()) {
    return {0, rows, 1};
  }
  const int64_t begin = rows * backend_->getRank() / backend_->getSize();
  const int64_t end = rows * (backend_->getRank() + 1) / backend_->getSize();
  return {begin, std::max(end, begin + 1),
          static_cast<double>(end - begin) / static_cast<double>(rows)};
}

double Replicas::sum(double value) const {
  if (alone()) {
    return value;
  }
  const at::Tensor flat = at::full({1}, value, at::device(device_).dtype(at::kDouble));
  sum_over_ranks(flat, *backend_);
  return flat.item<double>();
}

} // namespace detail
} // namespace liestack
