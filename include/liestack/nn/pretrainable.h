#pragma once

#include <liestack/nn/dense.h>
#include <liestack/nn/noise.h>

#include <concepts>
#include <memory>
#include <optional>

namespace liestack {

/// `StiefelSGD` or `StiefelAdamW`. Without weight decay the latter is Adam, so it has both names.
enum class OptimizerKind : uint8_t { SGD, AdamW, Adam = AdamW };

/// How a model is trained unless `TrainOptions` say otherwise.
struct Schedule {
  OptimizerKind optimizer = OptimizerKind::SGD;
  double lr = 0;
  double momentum = 0.9;
  double weight_decay = 0;
  int64_t batch_size = 100;
  int64_t epochs = 10;
};

/// A loss whose gradient for a weight is `codes`ᵀ·`residuals`, with a row of each per row of the
/// batch, and with residuals that are orthogonal to the weight's rows.
struct ResidualGradient {
  torch::Tensor loss, codes, residuals;
};

/// A layer that learns from unlabelled rows. Any module that implements it works with `pretrain`.
class Pretrainable {
 public:
  virtual ~Pretrainable() = default;

  /// The mean objective of `batch`. Its `backward()` gives the layer's learning rule.
  virtual torch::Tensor objective(const torch::Tensor& batch, const Noise& noise) = 0;

  /// `objective`, with noise from torch's generator: for a training loop of your own.
  torch::Tensor loss(const torch::Tensor& batch) { return objective(batch, Noise::from_torch()); }

  /// Checks all `inputs` and takes from them what training starts with, such as their mean.
  /// Calling it again with the same inputs changes nothing.
  virtual void prepare(const torch::Tensor& inputs) = 0;

  /// Takes from `inputs` what depends on the trained weights.
  virtual void calibrate(const torch::Tensor& /*inputs*/) {}

  /// A schedule that works for this layer on `inputs`.
  [[nodiscard]] virtual Schedule schedule(const torch::Tensor& inputs) const = 0;

  /// The gradient in factors, for a layer whose only parameter has one of that form. With small
  /// batches, `pretrain` can then take a cheaper step.
  [[nodiscard]] virtual std::optional<ResidualGradient> residual_gradient(
      const torch::Tensor& /*batch*/) const {
    return std::nullopt;
  }

  /// A copy of the map from inputs to codes.
  [[nodiscard]] virtual Dense encoder() const = 0;

  /// A copy of the map from codes to reconstructions.
  [[nodiscard]] virtual Dense decoder() const = 0;
};

/// A handle to any pretrainable module, so that kinds mix in one list:
/// `std::vector<AnyLayer> layers{RBM(784, 500), LieAutoencoder(500, 100)};`
class AnyLayer {
 public:
  template <std::derived_from<Pretrainable> Impl>
  AnyLayer(const torch::nn::ModuleHolder<Impl>& layer)
      : module_(layer.ptr()), layer_(layer.ptr().get()) {}

  Pretrainable* operator->() const { return layer_; }
  [[nodiscard]] torch::nn::Module& module() const { return *module_; }

 private:
  std::shared_ptr<torch::nn::Module> module_;
  Pretrainable* layer_;
};

} // namespace liestack
