#pragma once

#include <liestack/nn/columns.h>
#include <liestack/nn/dense.h>
#include <liestack/nn/noise.h>

#include <concepts>
#include <functional>
#include <memory>
#include <optional>

namespace liestack {

/// `StiefelSGD`, `StiefelAdamW`, `StiefelLBFGS` or `StiefelMuon`. Without weight decay AdamW is
/// Adam, so it has both names. L-BFGS takes all rows in each step, and so one step per epoch.
enum class OptimizerKind : uint8_t { SGD, AdamW, LBFGS, Muon, Adam = AdamW };

/// How a model is trained unless `TrainOptions` say otherwise.
struct Schedule {
  OptimizerKind optimizer = OptimizerKind::SGD;
  double lr = 0;
  double momentum = 0.9;
  double weight_decay = 0;
  int64_t batch_size = 100;
  int64_t epochs = 10;

  /// If it is not 0, the batch and the epochs follow the number of rows: few rows get smaller
  /// batches and enough epochs for this many steps, and very many rows get fewer epochs.
  int64_t least_steps = 0;
};

namespace detail {

/// A function of some rows, and of each row's share of the whole data.
using PieceFunction =
    std::function<torch::Tensor(const torch::Tensor& rows, const torch::Tensor& shares)>;

/// Gives the sum of a function over pieces that make up the whole data, without autograd.
using SumOverPieces = std::function<torch::Tensor(const PieceFunction&)>;

} // namespace detail

/// A loss whose gradient for a weight is `codes`ᵀ·`residuals`, with a row of each per row of the
/// batch, and with residuals that are orthogonal to the weight's rows.
struct ResidualGradient {
  torch::Tensor loss, codes, residuals;
};

/// A layer that learns from unlabelled rows. Any module that implements it works with `pretrain`.
class Pretrainable : public Trainable {
 public:
  /// The mean objective of `batch`. Its `backward()` gives the layer's learning rule.
  virtual torch::Tensor objective(const torch::Tensor& batch, const Noise& noise) = 0;

  /// `objective`, with noise from torch's generator: for a training loop of your own.
  torch::Tensor loss(const torch::Tensor& batch) { return objective(batch, Noise::from_torch()); }

  /// For L-BFGS: a function whose sum over the pieces of the data has the value and the gradient of
  /// the whole data's objective, at the present weights. It is empty for a layer such as the RBM,
  /// whose rule descends no function.
  [[nodiscard]] virtual detail::PieceFunction true_objective(
      const detail::SumOverPieces& /*sum*/) const {
    return nullptr;
  }

  /// `pretrain` shows its first layer the `columns` of the raw data. An untrained layer takes its
  /// scaling from them, and any layer throws if it cannot take such values.
  virtual void fit_scaling(const Columns& /*columns*/) {}

  /// Checks `inputs` and takes from them what training starts with, such as their mean. Calling it
  /// again with the same inputs changes nothing. Of large data, `pretrain` passes a sample to this
  /// function and the next two.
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
