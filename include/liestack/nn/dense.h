#pragma once

#include <liestack/nn/activation.h>
#include <liestack/nn/sequential.h>
#include <liestack/nn/trainable.h>
#include <torch/nn/cloneable.h>
#include <torch/nn/pimpl.h>

namespace liestack {

/// What a `Dense` layer starts from. The layer copies the tensors, and the weight's tag.
struct DenseOptions {
  /// `weight` is `[outputs, inputs]` and `bias` is `[outputs]`.
  DenseOptions(torch::Tensor weight, torch::Tensor bias)
      : weight_(std::move(weight)), bias_(std::move(bias)) {}

  TORCH_ARG(torch::Tensor, weight);
  TORCH_ARG(torch::Tensor, bias);

  /// `[inputs]`, subtracted from the input; undefined for none.
  TORCH_ARG(torch::Tensor, centre);

  /// `[outputs]`, a learnt factor per unit; undefined for none.
  TORCH_ARG(torch::Tensor, gain);

  /// Applied last.
  TORCH_ARG(Activation, activation) = Activation::Identity;

  /// Inverted first, as the Lie decoder does (Yang et al., eq. 5), and clamped to ±4.5.
  TORCH_ARG(Activation, input_activation) = Activation::Identity;

  /// `[2, inputs]` and `[2, outputs]`, with an offset and a unit for each column; undefined for
  /// none. Before all else, an input x becomes (x − offset) / unit. After all else, an output y
  /// becomes offset + unit · y.
  TORCH_ARG(torch::Tensor, input_scaling);
  TORCH_ARG(torch::Tensor, output_scaling);

  /// If it is not 0, each input is a state from 0 to `categories` − 1, of any type, and the weight
  /// has a column for each state of each input.
  TORCH_ARG(int64_t, categories) = 0;

  /// Whether the tensors are only a start; see `Trainable`.
  TORCH_ARG(bool, untrained) = false;
};

/// activation(gain ⊙ weight·(x − centre) + bias): the one layer that stacks, checkpoints and
/// exported models are made of.
class DenseImpl : public torch::nn::Cloneable<DenseImpl>,
                  public detail::SuitsSequential,
                  public Trainable {
 public:
  explicit DenseImpl(const DenseOptions& options);

  /// Makes the layer's tensors its own copies. The values stay.
  void reset() override;

  void pretty_print(std::ostream& stream) const override;
  void save(torch::serialize::OutputArchive& archive) const override {
    detail::save_layer(*this, archive);
  }
  void load(torch::serialize::InputArchive& archive) override {
    detail::load_layer(*this, archive);
  }

  /// The output for `input` of shape `[..., inputs]`.
  [[nodiscard]] torch::Tensor forward(const torch::Tensor& input) const;
  torch::Tensor forward(const torch::Tensor& input) { return std::as_const(*this).forward(input); }

  /// The same before the activation.
  [[nodiscard]] torch::Tensor preactivation(const torch::Tensor& input) const;

  /// The options that give a copy of this layer as it is now.
  [[nodiscard]] DenseOptions describe() const;

  [[nodiscard]] int64_t inputs() const {
    return weight.size(1) / (categories > 0 ? categories : 1);
  }
  [[nodiscard]] int64_t outputs() const { return weight.size(0); }

  /// As in `DenseOptions`. `centre` and the scalings are buffers, the other tensors parameters.
  torch::Tensor weight, bias, centre, gain, input_scaling, output_scaling;
  Activation activation, input_activation;
  int64_t categories;

 private:
  [[nodiscard]] bool was_changed_by_hand() const override;
};

/// A `ModuleHolder` for `DenseImpl`.
TORCH_MODULE(Dense);

} // namespace liestack
