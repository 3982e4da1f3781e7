#include "train/snapshot.h"

#include <torch/optim/optimizer.h>
#include <torch/serialize/archive.h>

#include <cmath>
#include <sstream>

namespace liestack::detail {
namespace {

at::Tensor entry(const Snapshot& snapshot, const std::string& name) {
  const auto found = snapshot.find(name);
  TORCH_CHECK(found != snapshot.end(), "the checkpoint has no entry \"", name, "\"");
  return found->second;
}

NamedTensors under_model(const NamedTensors& model) {
  NamedTensors renamed;
  for (const auto& [name, tensor] : model) {
    renamed["model/" + name] = tensor.detach();
  }
  return renamed;
}

} // namespace

Snapshot take_snapshot(const NamedTensors& model, const Position& position, const History& history,
                       const Settings& settings, const torch::optim::Optimizer& optimizer) {
  Snapshot snapshot = under_model(model);
  snapshot["position"] =
      at::tensor({position.layer, position.step, static_cast<int64_t>(position.finished)});
  snapshot["epoch_loss_sum"] = at::scalar_tensor(position.epoch_loss_sum, at::kDouble);
  std::vector<double> records;
  for (const auto& [layer, loss, validation] : history.epochs) {
    records.insert(records.end(), {static_cast<double>(layer), loss, validation.value_or(NAN)});
  }
  snapshot["history"] = at::tensor(records).view({std::ssize(history.epochs), 3});
  for (const auto& [name, value] : settings) {
    snapshot["settings/" + name] = at::scalar_tensor(value, at::kDouble);
  }

  torch::serialize::OutputArchive archive;
  optimizer.save(archive);
  std::ostringstream stream;
  archive.save_to(stream);
  std::string bytes = std::move(stream).str();
  snapshot["optimizer"] = at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte).clone();
  return snapshot;
}

void restore_run(const Snapshot& snapshot, const Settings& settings, const NamedTensors& model,
                 Position& position, History& history) {
  for (const auto& [name, value] : settings) {
    const auto saved = entry(snapshot, "settings/" + name).item<double>();
    const auto shown = [](double number) { return number == kUnset ? "unset" : c10::str(number); };
    TORCH_CHECK(saved == value, "the checkpoint was made with ",
                name == "data" || name == "layers"
                    ? "other " + name
                    : c10::str(name, " ", shown(saved), ", not ", shown(value)),
                ": resume with the same, or remove it");
  }
  const at::Tensor counters = entry(snapshot, "position");
  position = {counters[0].item<int64_t>(), counters[1].item<int64_t>(),
              entry(snapshot, "epoch_loss_sum").item<double>(), counters[2].item<bool>()};
  for (const at::Tensor& record : entry(snapshot, "history").unbind()) {
    const auto validation = record[2].item<double>();
    history.epochs.push_back({record[0].item<int64_t>(), record[1].item<double>(),
                              std::isnan(validation) ? std::nullopt : std::optional(validation)});
  }
  NamedTensors saved = snapshot;
  std::erase_if(saved, [](const auto& item) { return !item.first.starts_with("model/"); });
  restore(under_model(model), saved, "the checkpoint");
}

void restore_optimizer(const Snapshot& snapshot, torch::optim::Optimizer& optimizer,
                       at::Device device) {
  const at::Tensor bytes = entry(snapshot, "optimizer").contiguous();
  torch::serialize::InputArchive archive;
  archive.load_from(static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes(), device);
  optimizer.load(archive);
}

} // namespace liestack::detail
