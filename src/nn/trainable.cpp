#include "liestack/nn/trainable.h"

#include "nn/newer_tensors.h"

namespace liestack::detail {

void save_layer(const torch::nn::Module& layer, torch::serialize::OutputArchive& archive) {
  layer.torch::nn::Module::save(archive);
  archive.write("untrained", c10::IValue(dynamic_cast<const Trainable&>(layer).untrained));
}

// Archives up to 0.2.0 lack the flag.
void load_layer(torch::nn::Module& layer, torch::serialize::InputArchive& archive) {
  const NamedTensors newer = with_newer_tensors({}, tensors_of(layer));
  for (const bool is_buffer : {false, true}) {
    for (auto& item : is_buffer ? layer.named_buffers(/*recurse=*/false)
                                : layer.named_parameters(/*recurse=*/false)) {
      if (!newer.contains(item.key())) {
        archive.read(item.key(), item.value(), is_buffer);
      } else if (!archive.try_read(item.key(), item.value(), is_buffer)) {
        item.value().detach().copy_(newer.at(item.key()));
      }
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
