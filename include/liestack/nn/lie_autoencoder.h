#pragma once

#include <liestack/nn/pretrainable.h>

namespace liestack {

/// Options for `LieAutoencoder`. The paper's form is `centred(false).gain(false)`.
struct LieAutoencoderOptions {
  /// If `hidden` is at least `inputs`, the layer loses nothing and has nothing to pretrain. In a
  /// wider one, the weight's columns are the orthonormal side.
  LieAutoencoderOptions(int64_t inputs, int64_t hidden) : inputs_(inputs), hidden_(hidden) {}

  TORCH_ARG(int64_t, inputs);
  TORCH_ARG(int64_t, hidden);

  /// ReLU and MaxMin suit stacks, but `decode` cannot invert them.
  TORCH_ARG(Activation, activation) = Activation::Sigmoid;

  /// Subtract the mean input, which would otherwise swamp the gradient.
  TORCH_ARG(bool, centred) = true;

  /// Scale each unit to unit spread, since an orthonormal sigmoid layer shrinks its signal.
  TORCH_ARG(bool, gain) = true;

  /// Whether `pretrain` scales each column of raw data, if this is its first layer. The layer then
  /// takes and gives raw values. By default, a centred layer is scaled, unless it is a
  /// MaxMin layer with no gain, whose purpose is to keep distances.
  TORCH_ARG(std::optional<bool>, scaled);
};

/// The tied-weight autoencoder of Yang et al. (Algorithm 1), with an orthonormal weight Xᵀ:
/// y = σ(gain ⊙ Xᵀ(x − centre)) and x̂ = X·(σ⁻¹(y) / gain) + centre. Train it with a Stiefel
/// optimizer: its gradient, eq. 12, holds on the manifold only.
class LieAutoencoderImpl : public torch::nn::Cloneable<LieAutoencoderImpl>,
                           public detail::SuitsSequential,
                           public Pretrainable {
 public:
  LieAutoencoderImpl(int64_t inputs, int64_t hidden)
      : LieAutoencoderImpl(LieAutoencoderOptions(inputs, hidden)) {}
  explicit LieAutoencoderImpl(const LieAutoencoderOptions& options);

  /// Draws a uniformly random orthonormal weight, and tags it. A square MaxMin layer with no gain
  /// starts as the identity instead.
  void reset() override;

  void pretty_print(std::ostream& stream) const override;
  void save(torch::serialize::OutputArchive& archive) const override {
    detail::save_layer(*this, archive);
  }
  void load(torch::serialize::InputArchive& archive) override {
    detail::load_layer(*this, archive);
  }

  /// The reconstruction x̂, from the pre-activation, so that saturation loses nothing.
  [[nodiscard]] torch::Tensor forward(const torch::Tensor& input) const;
  torch::Tensor forward(const torch::Tensor& input) { return std::as_const(*this).forward(input); }

  /// The code y.
  [[nodiscard]] torch::Tensor encode(const torch::Tensor& input) const;

  /// The reconstruction from a code.
  [[nodiscard]] torch::Tensor decode(const torch::Tensor& code) const;

  /// mean ‖x − x̂‖ (eq. 7), in scaled units.
  torch::Tensor objective(const torch::Tensor& batch, const Noise& noise) override;

  /// Sets `centre`.
  void prepare(const torch::Tensor& inputs) override;

  /// Sets `gain`.
  void calibrate(const torch::Tensor& inputs) override;

  void fit_scaling(const Columns& columns) override;
  [[nodiscard]] detail::PieceFunction true_objective(
      const detail::SumOverPieces& sum) const override;
  [[nodiscard]] Schedule schedule(const torch::Tensor& inputs) const override;

  /// Eq. 12, in its two factors.
  [[nodiscard]] std::optional<ResidualGradient> residual_gradient(
      const torch::Tensor& batch) const override;

  [[nodiscard]] Dense encoder() const override;
  [[nodiscard]] Dense decoder() const override;

  LieAutoencoderOptions options;

  /// Xᵀ, `[hidden, inputs]`: the only parameter.
  torch::Tensor weight;

  /// Buffers, which change nothing where the options turn them off.
  torch::Tensor centre, gain, input_scaling;

 private:
  [[nodiscard]] ResidualGradient residuals(const torch::Tensor& batch,
                                           const torch::Tensor& shares = {}) const;
  [[nodiscard]] torch::Tensor centred(const torch::Tensor& input) const;
  [[nodiscard]] bool was_changed_by_hand() const override;
  [[nodiscard]] bool awaits_scaling() const;
  [[nodiscard]] torch::Tensor project(const torch::Tensor& input) const;
};

/// A `ModuleHolder` for `LieAutoencoderImpl`.
TORCH_MODULE(LieAutoencoder);

} // namespace liestack
