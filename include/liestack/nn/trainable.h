#pragma once

namespace torch::nn {
class Module;
} // namespace torch::nn
namespace torch::serialize {
class InputArchive;
class OutputArchive;
} // namespace torch::serialize

namespace liestack {

/// A layer that knows whether it is still its random draw. Only such a layer takes its scaling and
/// its start from the data, and a checkpoint does not mind if it was drawn differently.
class Trainable {
 public:
  virtual ~Trainable() = default;

  /// `untrained`, unless a loop of your own or an assignment has changed the layer.
  [[nodiscard]] bool is_untrained() const { return untrained && !was_changed_by_hand(); }

  /// `pretrain` and `fine_tune` clear it. It is cloned and saved with the layer.
  bool untrained = true;

 private:
  [[nodiscard]] virtual bool was_changed_by_hand() const { return false; }
};

namespace detail {

/// `Module::save` and `Module::load` of a `Trainable`, with its flag.
void save_layer(const torch::nn::Module& layer, torch::serialize::OutputArchive& archive);
void load_layer(torch::nn::Module& layer, torch::serialize::InputArchive& archive);

} // namespace detail
} // namespace liestack
