#include "step/gather.h"

#include "backend/cpu/vectorize.h"

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <c10/util/strides.h>

#include <cstring>

namespace liestack::detail {
namespace {

bool are_in_a_row(const std::vector<at::Tensor>& tensors) {
  const at::Tensor& first = tensors.front();
  int64_t offset = first.storage_offset();
  return std::ranges::all_of(tensors, [&](const at::Tensor& tensor) {
    return tensor.storage().unsafeGetStorageImpl() == first.storage().unsafeGetStorageImpl() &&
           tensor.is_contiguous() &&
           tensor.storage_offset() == std::exchange(offset, offset + first.numel());
  });
}

// For small tensors, LibTorch's copies cost many times their bytes.
bool are_plain_rows(const std::vector<at::Tensor>& tensors, at::ScalarType type) {
  return std::ranges::all_of(tensors, [&](const at::Tensor& tensor) {
    return tensor.is_contiguous() && tensor.scalar_type() == type && is_plain(tensor);
  });
}

} // namespace

at::DimVector sizes_of_all(int64_t count, const at::Tensor& each) {
  at::DimVector sizes(each.sizes());
  sizes.insert(sizes.begin(), count);
  return sizes;
}

at::Tensor gather(const std::vector<at::Tensor>& tensors, Scratch& scratch) {
  const at::Tensor& first = tensors.front();
  if (tensors.size() == 1) {
    return first;
  }
  const at::DimVector sizes = sizes_of_all(std::ssize(tensors), first);
  if (are_in_a_row(tensors)) {
    return first.as_strided(sizes, c10::contiguous_strides(sizes));
  }
  if (!are_plain_rows(tensors, first.scalar_type())) {
    return at::stack(tensors);
  }
  at::Tensor all = scratch.take(sizes, c10::contiguous_strides(sizes), first.scalar_type());
  auto* bytes = static_cast<char*>(all.data_ptr());
  for_each_item(std::ssize(tensors), first.numel(), [&, size = first.nbytes()](int64_t i) {
    std::memcpy(bytes + (i * size), tensors[i].const_data_ptr(), size);
  });
  return all;
}

void scatter(const at::Tensor& all, const std::vector<at::Tensor>& tensors) {
  const at::Tensor& first = tensors.front();
  if (!all.is_contiguous() || !are_plain_rows(tensors, all.scalar_type())) {
    at::_foreach_copy_(tensors, all.to(first.scalar_type()).unbind());
    return;
  }
  const auto* bytes = static_cast<const char*>(all.const_data_ptr());
  for_each_item(std::ssize(tensors), first.numel(), [&, size = first.nbytes()](int64_t i) {
    std::memcpy(tensors[i].data_ptr(), bytes + (i * size), size);
  });
}

std::vector<at::Tensor> zeros_in_a_row(int64_t count, const at::Tensor& like, at::ScalarType type) {
  return count == 1 ? std::vector{at::zeros_like(like, type)}
                    : at::zeros(sizes_of_all(count, like), like.options().dtype(type)).unbind();
}

} // namespace liestack::detail
