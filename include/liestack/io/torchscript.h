#pragma once

#include <liestack/nn/stack.h>

#include <concepts>
#include <filesystem>
#include <functional>
#include <string>
#include <tuple>
#include <vector>

/// Files that `torch.jit.load` and `torch::jit::load` run without liestack. A file refuses a shape
/// outside its rules, with an error that names the dimension. Writes are atomic.
namespace liestack {

/// Writes `stack` with the methods `forward` and `encode`, and `decode` for an autoencoder.
/// Centring and gains are included. Layer i's matrix is the parameter `layer<i>_weight`. The file
/// takes any batch.
void export_torchscript(const Stack& stack, const std::filesystem::path& path);

/// Options for exporting a module.
class ExportOptions {
 public:
  /// Fixes `dimension` of the tensor number `input`, both counted from 0, at the example's size.
  /// The module is never run at another. A negative `dimension` counts from the end.
  ExportOptions& pin(int64_t input, int64_t dimension) {
    pinned_.emplace_back(input, dimension);
    return *this;
  }

  /// Lets the file take sizes up to `most` there, even if the exporter's checks end sooner. Past
  /// their end, you vouch that the module runs the same operations by the same formulas, and has no
  /// branch or loop that starts there. The export throws if it sees otherwise.
  ExportOptions& trust_up_to(int64_t input, int64_t dimension, int64_t most) {
    trusted_.emplace_back(input, dimension, most);
    return *this;
  }

  /// The pairs given to `pin`.
  [[nodiscard]] const std::vector<std::pair<int64_t, int64_t>>& pinned() const { return pinned_; }

  /// The triples given to `trust_up_to`.
  [[nodiscard]] const std::vector<std::tuple<int64_t, int64_t, int64_t>>& trusted() const {
    return trusted_;
  }

 private:
  std::vector<std::pair<int64_t, int64_t>> pinned_;
  std::vector<std::tuple<int64_t, int64_t, int64_t>> trusted_;
};

namespace detail {

using BoxedForward = std::function<c10::IValue(const std::vector<c10::IValue>&)>;

std::string export_traced(torch::nn::Module& module, const BoxedForward& forward,
                          const std::vector<c10::IValue>& example,
                          const std::filesystem::path& path, const ExportOptions& options);

template <typename Value> c10::IValue boxed(const Value& value) {
  if constexpr (requires { sizeof(std::tuple_size<Value>); }) {
    return std::apply(
        [](const auto&... each) { return c10::ivalue::Tuple::create({boxed(each)...}); }, value);
  } else {
    static_assert(std::convertible_to<Value, torch::Tensor> ||
                      std::convertible_to<Value, std::vector<torch::Tensor>>,
                  "an exported module takes and gives tensors, vectors of them, and tuples");
    return value;
  }
}

} // namespace detail

/// Writes `forward`, which computes with the parameters and buffers of `module`, in evaluation
/// mode. `example` holds its arguments: tensors, vectors of tensors, or tuples. It may return the
/// same kinds. The result says, in words, which shapes the file accepts.
///
/// `forward` is traced at many shapes, types and strides, and the file takes only the range over
/// which those traces agree. It must compute on the calling thread. If it reads a value out of a
/// tensor that depends on the inputs, this throws and writes nothing.
template <typename Forward, typename... Inputs>
std::string export_torchscript(torch::nn::Module& module, Forward forward,
                               const std::tuple<Inputs...>& example,
                               const std::filesystem::path& path,
                               const ExportOptions& options = {}) {
  const auto boxed_forward = [&](const std::vector<c10::IValue>& inputs) {
    auto next = inputs.begin();
    std::tuple<std::decay_t<Inputs>...> arguments{(next++)->to<std::decay_t<Inputs>>()...};
    return detail::boxed(std::apply(forward, arguments));
  };
  const c10::IValue arguments = detail::boxed(example);
  return detail::export_traced(module, boxed_forward, arguments.toTupleRef().elements().vec(), path,
                               options);
}

/// The same for a `forward` of one tensor.
template <typename Forward>
std::string export_torchscript(torch::nn::Module& module, Forward forward,
                               const torch::Tensor& example, const std::filesystem::path& path,
                               const ExportOptions& options = {}) {
  return export_torchscript(module, std::move(forward), std::tuple(example), path, options);
}

/// The same for the `forward` of a module that a `ModuleHolder` or a pointer holds. `example` is a
/// tensor, or a tuple of arguments.
template <typename Holder, typename Example>
  requires(!std::derived_from<Holder, torch::nn::Module>)
std::string export_torchscript(Holder module, const Example& example,
                               const std::filesystem::path& path,
                               const ExportOptions& options = {}) {
  return export_torchscript(
      *module, [&](const auto&... inputs) { return module->forward(inputs...); }, example, path,
      options);
}

} // namespace liestack
