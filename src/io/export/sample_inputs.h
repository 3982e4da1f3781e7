#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <array>
#include <vector>

namespace liestack::detail {

/// The sizes of all dimensions of all input tensors, in a row.
using Shape = std::vector<int64_t>;

/// What inputs are filled with. Integers stay within the example's range, as they may be indices.
enum class Values : uint8_t { Given, Random, Sparse, Least, Large, Negative };
constexpr std::array kOtherValues{Values::Random, Values::Sparse, Values::Least, Values::Large,
                                  Values::Negative};

/// Inputs like the user's example, in other shapes and with other values.
class SampleInputs {
 public:
  explicit SampleInputs(std::vector<c10::IValue> example);

  /// New, contiguous arguments. The same call gives the same values.
  [[nodiscard]] std::vector<c10::IValue> make(const Shape& shape, Values values) const;

  /// Where an entry of a `Shape` belongs.
  struct Place {
    size_t input;
    int64_t dimension;
  };
  [[nodiscard]] const std::vector<Place>& places() const { return places_; }

  /// The number of entries in inputs of `shape`.
  [[nodiscard]] double entries(const Shape& shape) const;

  [[nodiscard]] const std::vector<c10::IValue>& arguments() const { return arguments_; }
  [[nodiscard]] const std::vector<at::Tensor>& tensors() const { return tensors_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }

 private:
  std::vector<c10::IValue> arguments_;
  std::vector<at::Tensor> tensors_;
  Shape shape_;
  std::vector<Place> places_;
};

} // namespace liestack::detail
