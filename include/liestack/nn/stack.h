#pragma once

#include <liestack/nn/pretrainable.h>

#include <optional>
#include <vector>

namespace liestack {

/// What follows a stack's encoder.
enum class StackKind : uint8_t {
  Encoder,     ///< Nothing.
  Classifier,  ///< One layer that gives logits.
  Autoencoder, ///< As many layers again, which lead back to the input.
  Regressor,   ///< One layer that gives real targets.
};

/// Options for `Stack`.
struct StackOptions {
  /// The stack copies `layers`, with their tags.
  StackOptions(std::vector<Dense> layers, StackKind kind)
      : layers_(std::move(layers)), kind_(kind) {}

  TORCH_ARG(std::vector<Dense>, layers);
  TORCH_ARG(StackKind, kind);
};

/// Dense layers in a row. They are copies, so training a stack leaves its sources intact.
class StackImpl : public torch::nn::Cloneable<StackImpl>, public detail::SuitsSequential {
 public:
  explicit StackImpl(StackOptions options);

  /// Makes the layers the stack's own copies. The values stay.
  void reset() override;

  /// All layers: the code, the logits, the reconstruction or the targets, by the stack's kind.
  [[nodiscard]] torch::Tensor forward(const torch::Tensor& input) const;
  torch::Tensor forward(const torch::Tensor& input) { return std::as_const(*this).forward(input); }

  /// The first `depth()` layers.
  [[nodiscard]] torch::Tensor encode(const torch::Tensor& input) const;

  /// The layers after those.
  [[nodiscard]] torch::Tensor decode(const torch::Tensor& code) const;

  /// The number of layers up to the code.
  [[nodiscard]] size_t depth() const;

  [[nodiscard]] const std::vector<Dense>& layers() const { return options_.layers(); }
  [[nodiscard]] StackKind kind() const { return options_.kind(); }

 private:
  StackOptions options_;
};

/// A `ModuleHolder` for `StackImpl`.
TORCH_MODULE(Stack);

/// The encoders of `layers`.
Stack make_encoder(const std::vector<AnyLayer>& layers);

/// The encoders of `layers` under a softmax head. By default the head is orthonormal too if they
/// all are orthonormal and have a gain.
Stack make_classifier(const std::vector<AnyLayer>& layers, int64_t classes,
                      std::optional<bool> orthonormal_head = std::nullopt);

/// The encoders of `layers` under a linear head, which gives `outputs` targets in their raw units.
Stack make_regressor(const std::vector<AnyLayer>& layers, int64_t outputs);

/// The encoders of `layers`, then their decoders in reverse, untied.
Stack make_autoencoder(const std::vector<AnyLayer>& layers);

} // namespace liestack
