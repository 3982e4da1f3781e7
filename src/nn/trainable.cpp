#include "liestack/nn/trainable.h"

#include "nn/scaling.h"

namespace liestack::detail {

void save_layer(const torch::nn::Module& layer, torch::serialize::OutputArchive& archive) {
  layer.torch::nn::Module::save(archive);
  archive.write("untrained", c10::IValue(dynamic_cast<const Trainable&>(layer).untrained));
}

// Archives of 0.1.0 lack the scalings, and those of 0.2.0 the flag.
void load_layer(torch::nn::Module& layer, torch::serialize::InputArchive& archive) {
  for (auto& parameter : layer.named_parameters(/*recurse=*/false)) {
    archive.read(parameter.key(), parameter.value());
  }
  for (auto& buffer : layer.named_buffers(/*recurse=*/false)) {
    if (!is_scaling(buffer.key(), buffer.value())) {
      archive.read(buffer.key(), buffer.value(), /*is_buffer=*/true);
    } else if (!archive.try_read(buffer.key(), buffer.value(), /*is_buffer=*/true)) {
      buffer.value().copy_(identity_scaling(buffer.value().size(1)));
    }
  }
  for (const auto& child : layer.named_children()) {
    torch::serialize::InputArchive of_child;
    archive.read(child.key(), of_child);
    child.value()->load(of_child);
  }
  c10::IValue untrained = true;
  archive.try_read("untrained", untrained);
  dynamic_cast<Trainable&>(layer).untrained = untrained.toBool();
}

} // namespace liestack::detail
