#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <vector>

namespace liestack::detail {

/// The defined tensors in `values` and in their tuples and lists, in order.
inline std::vector<at::Tensor> tensors_within(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : values) {
    if (value.isTensor() && value.toTensor().defined()) {
      tensors.push_back(value.toTensor());
    } else if (value.isTuple() || value.isList()) {
      const std::vector<at::Tensor> inner = tensors_within(
          value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef());
      tensors.insert(tensors.end(), inner.begin(), inner.end());
    }
  }
  return tensors;
}

/// `values` with each of those tensors replaced by `next()`.
template <typename Next>
std::vector<c10::IValue> with_tensors(c10::ArrayRef<c10::IValue> values, const Next& next) {
  std::vector<c10::IValue> copies;
  for (const c10::IValue& value : values) {
    if (value.isTuple()) {
      copies.emplace_back(c10::ivalue::Tuple::create(
          with_tensors(value.toTupleRef().elements().asArrayRef(), next)));
    } else if (value.isList()) {
      copies.emplace_back(tensors_within(with_tensors(value.toListRef(), next)));
    } else {
      TORCH_CHECK(value.toTensor().defined(),
                  "the example holds an undefined tensor: export a function that leaves it out");
      copies.emplace_back(next());
    }
  }
  return copies;
}

} // namespace liestack::detail
