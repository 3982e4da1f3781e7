#include "train/fit.h"

#include "nn/scalings.h"
#include "stiefel/tag_storage.h"
#include "support/checksum.h"
#include "support/fail.h"
#include "train/run.h"
#include "train/snapshot_version1.h"
#include "train/start.h"

namespace liestack::detail {

namespace {

void add_options(RunDescription& description, const TrainOptions& options) {
  std::optional<std::string> optimizer;
  if (const auto& kind = options.optimizer()) {
    optimizer = kind == OptimizerKind::SGD     ? "SGD"
                : kind == OptimizerKind::LBFGS ? "L-BFGS"
                                               : "Adam";
  }
  description.add("epochs", options.epochs())
      .add("batch_size", options.batch_size())
      .add("optimizer", optimizer)
      .add("lr", options.lr())
      .add("momentum", options.momentum())
      .add("weight_decay", options.weight_decay())
      .add("final_lr_share", options.final_lr_share())
      .add("max_steps", options.max_steps())
      .add("loss_threshold", options.loss_threshold())
      .add("seed", options.seed());
}

} // namespace

Fit::Fit(const TrainOptions& options, NamedTensors model, Identity identity,
         const std::function<void(RunState&)>& prepare)
    : options_(options), replicas_(options.backend(), model.begin()->second.device()),
      resumed_(options.checkpoint().load ? options.checkpoint().load() : Snapshot()) {
  state_.model = std::move(model);
  for (const auto& [name, tensor] : state_.model) {
    offer_label(tensor, name);
  }
  if (!options.checkpoint().save && resumed_.empty() && replicas_.alone()) {
    prepare(state_);
    return;
  }
  if (options.row_weights().defined()) {
    identity.data.push_back(options.row_weights());
  }
  RunDescription& description = identity.description.add_data("data", identity.data);
  add_options(description, options);
  state_.description = description.text();
  if (options.checkpoint().save && replicas_.is_first()) {
    saver_.emplace(state_.model, options.checkpoint());
  }
  if (resumed_.empty()) {
    state_.start = sketch(state_.model);
    prepare(state_);
  } else {
    RunState saved = state_in(resumed_);
    saved.model = with_scalings(saved.model, state_.model);
    for (const auto& [name, tensor] : state_.model) {
      if (name.starts_with(kTrainingPrefix)) { // Format version 1 has none.
        saved.model.emplace(name, tensor);
      }
    }
    if (const auto difference = description.difference_from(
            saved.description.empty()
                ? description_in_version1(resumed_, description, identity.data,
                                          state_.model.begin()->second.scalar_type())
                : saved.description)) {
      fail("the checkpoint was made with ", *difference, ": resume with the same, or remove it");
    }
    check_fit(state_.model, saved.model, "the checkpoint");
    check_start(saved, repeatable_part(state_.model, identity.drawn));
    state_.began_in_version1 = saved.began_in_version1;
    prepare(state_);
    restore(state_.model, saved.model);
    saved.description = state_.description;
    saved.model = state_.model;
    state_ = saved;
    if (saver_) {
      saver_->keep_model();
    }
  }
  if (!replicas_.alone()) {
    check_ranks_agree();
    for (const auto& [name, tensor] : state_.model) {
      broadcast_parameters({tensor}, *options.backend());
      if (resumed_.empty() && !state_.given.empty()) {
        broadcast_parameters({state_.given.at(name)}, *options.backend());
      }
    }
  }
}

// The model must be where the run started, or where it stopped. Only that of rank 0 counts.
void Fit::check_start(const RunState& saved, const NamedTensors& start) const {
  // Buffers may have moved on since the stop, by `calibrate`.
  NamedTensors parameters = state_.model;
  std::erase_if(parameters, [](const auto& item) { return !item.second.requires_grad(); });
  const std::optional<std::string> unlike = first_unlike(start, saved.start);
  const bool foreign = unlike && first_unlike(parameters, sketch(saved.model));
  TORCH_CHECK(replicas_.sum(foreign && replicas_.is_first() ? 1 : 0) == 0,
              "the checkpoint is of a run that started from other weights",
              unlike ? c10::str(" (\"", *unlike, "\" differs)") : "",
              ": build the model as that run did, after the same torch::manual_seed, or remove the "
              "checkpoint. Nothing was changed");
}

void Fit::check_ranks_agree() const {
  RunDescription::Text shared = state_.description;
  shared["checkpoints"] = c10::str(state_.history.epochs.size(), " ", state_.position.step);
  for (const auto& [name, text] : shared) {
    const double mine = checksum(text);
    const double first = replicas_.sum(replicas_.is_first() ? mine : 0);
    TORCH_CHECK(replicas_.sum(mine == first ? 0 : 1) == 0, "the ranks differ in their ", name,
                ": give each the same data, options and checkpoint file");
  }
}

void Fit::run(const Task& task) {
  if (task.layer < state_.position.layer) {
    return;
  }
  try {
    Run run(task, options_, replicas_, state_, resumed_, saver_ ? &*saver_ : nullptr);
    resumed_.clear();
    run.finish();
  } catch (...) {
    if (saver_) {
      saver_->go_back();
    }
    throw;
  }
}

} // namespace liestack::detail
