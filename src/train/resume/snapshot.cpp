#include "train/resume/snapshot.h"

#include "support/checksum.h"

#include <torch/optim/optimizer.h>
#include <torch/serialize/archive.h>

#include <array>
#include <cmath>
#include <sstream>

namespace liestack::detail {
namespace {

constexpr std::array kModelParts{
    std::pair("start/", &RunState::first_sketch), std::pair("model/", &RunState::model),
    std::pair("given/", &RunState::before_training), std::pair("best/", &RunState::best)};

// Of a field of a plan.
template <typename T> using Stored = std::conditional_t<std::is_same_v<T, double>, double, int64_t>;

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
  for (size_t i = 0; const Plan& plan : state.history.plans) {
    for_each_field(plan, [&, prefix = c10::str("plan/", i++, "/")]<typename T>(const char* name,
                                                                               const T& field) {
      if constexpr (std::is_same_v<T, std::string>) {
        snapshot[prefix + name] = tensor_of_bytes(field);
      } else {
        snapshot[prefix + name] = at::tensor(static_cast<Stored<T>>(field));
      }
    });
  }
  const Position& position = state.position;
  snapshot["position"] =
      at::tensor({position.layer, position.step, static_cast<int64_t>(position.finished)});
  snapshot["epoch_loss_sum"] = at::scalar_tensor(position.epoch_loss_sum, at::kDouble);
  std::vector<double> records;
  for (const auto& [layer, loss, validation] : state.history.epochs) {
    records.insert(records.end(), {static_cast<double>(layer), loss, validation.value_or(NAN)});
  }
  snapshot["history"] =
      at::tensor(records, at::kDouble).view({std::ssize(state.history.epochs), 3});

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
  for (size_t i = 0; snapshot.contains(c10::str("plan/", i, "/stage")); ++i) {
    for_each_field(state.history.plans.emplace_back(), [&]<typename T>(const char* name, T& field) {
      const at::Tensor saved = entry(snapshot, c10::str("plan/", i, "/", name)).contiguous();
      if constexpr (std::is_same_v<T, std::string>) {
        field = bytes_in(saved);
      } else {
        field = static_cast<T>(saved.item<Stored<T>>());
      }
    });
  }
  const at::Tensor counters = entry(snapshot, "position");
  state.position = {counters[0].item<int64_t>(), counters[1].item<int64_t>(),
                    entry(snapshot, "epoch_loss_sum").item<double>(), counters[2].item<bool>()};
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
