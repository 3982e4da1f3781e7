#include "train/snapshot.h"

#include "support/checksum.h"

#include <torch/optim/optimizer.h>
#include <torch/serialize/archive.h>

#include <array>
#include <cmath>
#include <sstream>

namespace liestack::detail {
namespace {

constexpr std::array kModelParts{
    std::pair("start/", &RunState::start), std::pair("model/", &RunState::model),
    std::pair("given/", &RunState::given), std::pair("best/", &RunState::best)};

at::Tensor entry(const Snapshot& snapshot, const std::string& name) {
  const auto found = snapshot.find(name);
  TORCH_CHECK(found != snapshot.end(), "the checkpoint has no entry \"", name, "\"");
  return found->second;
}

at::Tensor tensor_of_bytes(std::string bytes) {
  return at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte).clone();
}

} // namespace

NamedTensors entries_under(const Snapshot& snapshot, std::string_view prefix) {
  NamedTensors entries;
  for (const auto& [name, tensor] : snapshot) {
    if (name.starts_with(prefix)) {
      entries[name.substr(prefix.size())] = tensor;
    }
  }
  return entries;
}

Snapshot take_snapshot(const RunState& state, const torch::optim::Optimizer& optimizer) {
  Snapshot snapshot;
  for (const auto& [name, text] : state.description) {
    snapshot["run/" + name] = tensor_of_bytes(text);
  }
  for (const auto& [prefix, member] : kModelParts) {
    for (const auto& [name, tensor] : state.*member) {
      snapshot[prefix + name] = tensor.detach();
    }
  }
  if (state.position.epochs) {
    snapshot["epochs"] = at::scalar_tensor(*state.position.epochs, at::kLong);
  }
  snapshot["first_version"] = at::scalar_tensor(state.began_in_version1 ? 1 : 2, at::kLong);
  const Position& position = state.position;
  snapshot["position"] =
      at::tensor({position.layer, position.step, static_cast<int64_t>(position.finished)});
  snapshot["epoch_loss_sum"] = at::scalar_tensor(position.epoch_loss_sum, at::kDouble);
  std::vector<double> records;
  for (const auto& [layer, loss, validation] : state.history.epochs) {
    records.insert(records.end(), {static_cast<double>(layer), loss, validation.value_or(NAN)});
  }
  snapshot["history"] = at::tensor(records).view({std::ssize(state.history.epochs), 3});

  torch::serialize::OutputArchive archive;
  optimizer.save(archive);
  std::ostringstream stream;
  archive.save_to(stream);
  snapshot["optimizer"] = tensor_of_bytes(std::move(stream).str());
  return snapshot;
}

RunState state_in(const Snapshot& snapshot) {
  RunState state;
  for (const auto& [name, bytes] : entries_under(snapshot, "run/")) {
    state.description[name] = bytes_in(bytes.contiguous());
  }
  for (const auto& [prefix, member] : kModelParts) {
    state.*member = entries_under(snapshot, prefix);
  }
  state.began_in_version1 =
      !snapshot.contains("first_version") || snapshot.at("first_version").item<int64_t>() == 1;
  const at::Tensor counters = entry(snapshot, "position");
  state.position = {counters[0].item<int64_t>(), counters[1].item<int64_t>(),
                    entry(snapshot, "epoch_loss_sum").item<double>(), counters[2].item<bool>()};
  if (snapshot.contains("epochs")) {
    state.position.epochs = snapshot.at("epochs").item<int64_t>();
  }
  for (const at::Tensor& record : entry(snapshot, "history").unbind()) {
    const auto validation = record[2].item<double>();
    state.history.epochs.push_back(
        {record[0].item<int64_t>(), record[1].item<double>(),
         std::isnan(validation) ? std::nullopt : std::optional(validation)});
  }
  return state;
}

void restore_optimizer(const Snapshot& snapshot, torch::optim::Optimizer& optimizer,
                       at::Device device) {
  const at::Tensor bytes = entry(snapshot, "optimizer").contiguous();
  torch::serialize::InputArchive archive;
  archive.load_from(static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes(), device);
  optimizer.load(archive);
}

} // namespace liestack::detail
