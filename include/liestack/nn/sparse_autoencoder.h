#pragma once

#include <liestack/nn/pretrainable.h>

namespace liestack {

/// Options for `SparseAutoencoder`.
struct SparseAutoencoderOptions {
  SparseAutoencoderOptions(int64_t inputs, int64_t hidden) : inputs_(inputs), hidden_(hidden) {}

  TORCH_ARG(int64_t, inputs);
  TORCH_ARG(int64_t, hidden);

  /// The mean activity that the penalty pulls each hidden unit towards.
  TORCH_ARG(double, sparsity) = 0.1;

  /// The weight of that penalty; 0 for none.
  TORCH_ARG(double, penalty) = 0;

  /// Whether `pretrain` scales each column of raw data, if this is its first layer. The layer then
  /// takes and gives raw values.
  TORCH_ARG(bool, scaled) = true;
};

/// An ordinary untied sigmoid autoencoder for inputs in [0, 1]: the baseline of Yang et al.
class SparseAutoencoderImpl : public torch::nn::Cloneable<SparseAutoencoderImpl>,
                              public detail::SuitsSequential,
                              public Pretrainable {
 public:
  SparseAutoencoderImpl(int64_t inputs, int64_t hidden)
      : SparseAutoencoderImpl(SparseAutoencoderOptions(inputs, hidden)) {}
  explicit SparseAutoencoderImpl(const SparseAutoencoderOptions& options);

  /// Draws Glorot-uniform weights and zeroes the biases.
  void reset() override;

  void pretty_print(std::ostream& stream) const override;
  void save(torch::serialize::OutputArchive& archive) const override {
    detail::save_layer(*this, archive);
  }
  void load(torch::serialize::InputArchive& archive) override {
    detail::load_layer(*this, archive);
  }

  /// `decode(encode(input))`
  [[nodiscard]] torch::Tensor forward(const torch::Tensor& input) const;
  torch::Tensor forward(const torch::Tensor& input) { return std::as_const(*this).forward(input); }
  [[nodiscard]] torch::Tensor encode(const torch::Tensor& input) const;
  [[nodiscard]] torch::Tensor decode(const torch::Tensor& code) const;

  /// mean ½‖x − x̂‖² + penalty · Σ KL(sparsity ‖ the unit's mean activity in the batch)
  torch::Tensor objective(const torch::Tensor& batch, const Noise& noise) override;

  /// Starts the decoder at the mean input, if the layer is untrained.
  void prepare(const torch::Tensor& inputs) override;

  void fit_scaling(const Columns& columns) override;
  [[nodiscard]] detail::PieceFunction true_objective(
      const detail::SumOverPieces& sum) const override;
  [[nodiscard]] Schedule schedule(const torch::Tensor& inputs) const override;
  [[nodiscard]] Dense encoder() const override;
  [[nodiscard]] Dense decoder() const override;

  SparseAutoencoderOptions options;

  /// The two halves.
  Dense hidden_layer = nullptr, output_layer = nullptr;

  /// A buffer, as in `DenseOptions`.
  torch::Tensor input_scaling;

 private:
  [[nodiscard]] torch::Tensor scaled_rows(const torch::Tensor& batch) const;
  [[nodiscard]] bool was_changed_by_hand() const override;
  [[nodiscard]] bool awaits_scaling() const;
};

/// A `ModuleHolder` for `SparseAutoencoderImpl`.
TORCH_MODULE(SparseAutoencoder);

} // namespace liestack
