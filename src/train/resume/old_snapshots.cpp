#include "train/resume/old_snapshots.h"

#include "nn/newer_tensors.h"
#include "support/checksum.h"
#include "support/shortest_text.h"
#include "train/plan/schedule.h"

namespace liestack::detail {
namespace {

constexpr double kUnsetInVersion1 = -1;

// FNV-1a, cut to what a float64 holds exactly.
double hash_in_version1(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325U;
  for (const unsigned char byte : bytes) {
    hash = (hash ^ byte) * 0x100000001b3U;
  }
  return static_cast<double>(hash % (uint64_t{1} << 48U));
}

// Format 1 held each setting, and each hash, as a float64. It hashed the inputs in the model's
// `type`.
double number_in_version1(const std::string& name, const RunDescription::Value& value,
                          const std::vector<at::Tensor>& data, at::ScalarType type) {
  if (name == "data") {
    double sum = 0;
    for (const at::Tensor& tensor : data) {
      const at::Tensor held = tensor.is_floating_point() ? tensor.to(type) : tensor;
      sum +=
          held.layout() == at::kStrided ? hash_in_version1(bytes_in(held.cpu().contiguous())) : 0;
    }
    return sum;
  }
  return std::visit(
      [&]<typename T>(const T& held) -> double {
        if constexpr (std::is_arithmetic_v<T>) {
          return static_cast<double>(held);
        } else if constexpr (std::is_same_v<T, std::string>) {
          return name != "optimizer" ? hash_in_version1(held) : held == "SGD" ? 0 : 1;
        }
        return kUnsetInVersion1;
      },
      value);
}

} // namespace

void complete_old_state(RunState& saved, const Snapshot& snapshot, const RunDescription& ours,
                        const std::vector<at::Tensor>& data, const NamedTensors& model) {
  const RunDescription::Text text = ours.text();
  if (saved.description.empty()) {
    const NamedTensors numbers = entries_under(snapshot, "settings/");
    for (const auto& [name, value] : ours.settings()) {
      const double number =
          numbers.contains(name) ? numbers.at(name).item<double>() : kUnsetInVersion1;
      saved.description[name] =
          number == number_in_version1(name, value, data, model.begin()->second.scalar_type())
              ? text.at(name)
          : number == kUnsetInVersion1 ? "unset"
                                       : shortest_text(number);
    }
  }
  saved.description["retraction"] = name_of(Retraction::Geodesic);
  saved.description["automatic"] = text.at("automatic");
  for (const char* name : {"dropout", "input_dropout"}) {
    if (saved.description[name] == "0" && text.contains(name) && text.at(name) == "unset") {
      saved.description.erase(name); // That was its default.
    }
  }
  for (NamedTensors* tensors : {&saved.model, &saved.before_training, &saved.best}) {
    for (const auto& [name, tensor] : tensors->empty() ? NamedTensors() : model) {
      if (name.starts_with(kTrainingPrefix)) {
        tensors->emplace(name, tensor);
      }
    }
  }
  saved.model = with_newer_tensors(saved.model, model);
}

Plan plan_of_old_run(const Snapshot& snapshot, RunState& state, TrainOptions options,
                     const std::function<Plan(const TrainOptions&)>& make_plan) {
  const bool follows_data =
      snapshot.contains("first_version") && snapshot.at("first_version").item<int64_t>() == 2;
  options.automatic(follows_data && (options.automatic() || !options.lr()));
  if (snapshot.contains("epochs")) {
    options.epochs(snapshot.at("epochs").item<int64_t>());
  }
  if (bytes_in(snapshot.at("optimizer").contiguous()).find("liestack_lbfgs") !=
      std::string_view::npos) {
    options.optimizer(OptimizerKind::LBFGS);
  }
  Position& position = state.position;
  if (position.layer > 0 && !options.lr() && options.optimizer() != OptimizerKind::LBFGS) {
    options.lr(make_plan(TrainOptions(options).automatic(false)).lr); // No layer had another.
  }
  Plan plan = make_plan(options);
  const int64_t done =
      std::ranges::count(state.history.epochs, position.layer, &History::Epoch::layer);
  if (!options.batch_size() && done > 0 && position.epoch_loss_sum == 0 && !position.finished &&
      position.step != done * steps_per_epoch(plan)) {
    plan = make_plan(options.batch_size(divided_up(plan.rows, position.step / done)));
  }
  plan.keeps_variance = position.layer > 0;
  if (options.lr()) { // Its optimizer's state then has no group for a layer's own rate.
    plan.layer_rates = false;
    plan.unit_size = 0;
  }
  if (position.step / steps_per_epoch(plan) != done && !position.finished) {
    position = {position.layer, done * steps_per_epoch(plan), 0, done >= plan.epochs};
  }
  return plan;
}

} // namespace liestack::detail
