#pragma once

#include <liestack/stiefel/retraction.h>
#include <torch/optim/optimizer.h>

#include <memory>

namespace liestack {
namespace detail {
struct OptimizerMemory;
std::shared_ptr<OptimizerMemory> make_optimizer_memory(Retraction retraction);
} // namespace detail

/// Torch's optimizer `Base`, except that parameters tagged by `make_orthonormal` or
/// `make_orthogonal` stay on the Stiefel manifold, by default along exact geodesics. It has the
/// constructors, `Options` and state types of `Base`.
///
///  - Untagged parameters get the update of `Base`, bit for bit. Where that would be wrong, a
///    complex one is stepped as real pairs and a float16 one through a float32 master copy.
///  - Weight decay shrinks the lengths of orthogonal weights, and leaves orthonormal ones alone.
///  - `.grad` is never written, and a parameter that a group lists twice is stepped once.
///  - A tagged bfloat16 or float16 weight has a float32 master copy, saved with the state.
template <typename Base, typename Options> class StiefelOptimizer : public Base {
 public:
  using Base::Base;

  /// As those of `Base`, with the way in which steps return to the manifold.
  StiefelOptimizer(std::vector<at::Tensor> parameters, const Options& options,
                   Retraction retraction)
      : Base(std::move(parameters), options), memory_(detail::make_optimizer_memory(retraction)) {}
  StiefelOptimizer(const std::vector<torch::optim::OptimizerParamGroup>& groups,
                   const Options& options, Retraction retraction)
      : Base(groups, options), memory_(detail::make_optimizer_memory(retraction)) {}

  /// That of the constructor, or of the last state that was loaded.
  [[nodiscard]] Retraction retraction() const;

  /// Takes one step. It throws, before changing any parameter or state, if a tagged weight is far
  /// from orthonormal, if its gradient is not finite or its step would overflow, and if a matrix
  /// has lost its tag, as in a clone. An error of LibTorch's own, as when memory runs out, can
  /// leave the step half done.
  at::Tensor step(torch::optim::Optimizer::LossClosure closure = nullptr) override;

  /// Writes the state, the options of each group, the retraction, and which parameters are tagged.
  void save(torch::serialize::OutputArchive& archive) const override;

  /// Reads what `save`, or that of `Base`, wrote. If the state belongs to parameters of other
  /// shapes, it throws and changes nothing.
  void load(torch::serialize::InputArchive& archive) override;

 protected:
  template <typename Rule> at::Tensor step_by(const torch::optim::Optimizer::LossClosure& closure);

  std::shared_ptr<detail::OptimizerMemory> memory_ =
      detail::make_optimizer_memory(Retraction::Geodesic);
};

} // namespace liestack
