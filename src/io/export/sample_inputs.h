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

/// How inputs lie in memory: `Spaced` ones are every other entry of a larger tensor, and `Shifted`
/// ones are its contiguous end.
enum class Strides : uint8_t { Contiguous, Reversed, ChannelsLast, Spaced, Broadcast, Shifted };
constexpr std::array kOtherStrides{Strides::Reversed, Strides::ChannelsLast, Strides::Spaced,
                                   Strides::Broadcast};

/// What a module can see of its inputs, besides their shapes and values.
struct Form {
  /// That of all floating-point inputs, in place of the example's.
  std::optional<at::ScalarType> float_type = std::nullopt;

  /// Those of the input `strided_input`, or of all. The rest are contiguous.
  Strides strides = Strides::Contiguous;
  std::optional<size_t> strided_input = std::nullopt;

  // By hand, since libc++ 16 has no <=> for an optional or a vector.
  friend bool operator<(const Form& a, const Form& b) {
    return std::tie(a.float_type, a.strides, a.strided_input) <
           std::tie(b.float_type, b.strides, b.strided_input);
  }
  friend bool operator==(const Form&, const Form&) = default;
};

/// Inputs like the user's example, in other shapes and with other values.
class SampleInputs {
 public:
  explicit SampleInputs(std::vector<c10::IValue> example);

  /// New arguments. The same call gives the same values.
  [[nodiscard]] std::vector<c10::IValue> make(const Shape& shape, Values values,
                                              const Form& form = {}) const;

  /// The same with hollow tensors.
  [[nodiscard]] std::vector<c10::IValue> make_hollow(const Shape& shape, const Form& form) const;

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
  [[nodiscard]] at::Tensor meta_input(size_t input, at::IntArrayRef sizes, const Form& form) const;

  std::vector<c10::IValue> arguments_;
  std::vector<at::Tensor> tensors_;
  Shape shape_;
  std::vector<Place> places_;
};

} // namespace liestack::detail
