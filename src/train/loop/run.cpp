#include "train/loop/run.h"

#include "stiefel/tag/tag_storage.h"
#include "support/checksum.h"
#include "train/loop/loop.h"
#include "train/resume/old_snapshots.h"
#include "train/resume/sketch.h"

namespace liestack::detail {

Run::Run(const TrainOptions& options, NamedTensors model, Identity identity,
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
  const auto& kind = options.optimizer();
  identity.description.add_data("data", identity.data)
      .add("epochs", options.epochs())
      .add("batch_size", options.batch_size())
      .add("optimizer", kind ? std::optional(name_of(*kind)) : std::nullopt)
      .add("lr", options.lr())
      .add("momentum", options.momentum())
      .add("weight_decay", options.weight_decay())
      .add("retraction", name_of(options.retraction()))
      .add("final_lr_share", options.final_lr_share())
      .add("max_steps", options.max_steps())
      .add("loss_threshold", options.loss_threshold())
      .add("seed", options.seed())
      .add("automatic", options.automatic());
  state_.description = identity.description.text();
  if (options.checkpoint().save && replicas_.is_first()) {
    saver_.emplace(state_.model, options.checkpoint());
  }
  if (resumed_.empty()) {
    state_.first_sketch = sketch(state_.model);
    prepare(state_);
  } else {
    RunState saved = checked_checkpoint(identity);
    prepare(state_);
    restore(state_.model, saved.model);
    saved.description = state_.description;
    saved.model = state_.model;
    state_ = saved;
    if (saver_) {
      saver_->keep_model();
    }
  }
  check_ranks_agree();
  share(state_.model);
  share(state_.before_training);
}

RunState Run::checked_checkpoint(const Identity& identity) const {
  RunState saved = state_in(resumed_);
  if (!has_plans(resumed_)) {
    complete_old_state(saved, resumed_, identity.description, identity.data, state_.model);
  }
  const std::optional<std::string> difference =
      identity.description.difference_from(saved.description);
  TORCH_CHECK(!difference, "the checkpoint was made with ", *difference,
              ": resume with the same, or remove it");
  check_fit(state_.model, saved.model, "the checkpoint");

  // The model must be where the run started, or where it stopped. Only that of rank 0 counts, and
  // buffers may have moved on since the stop, by `calibrate`.
  NamedTensors parameters = identity.trained;
  std::erase_if(parameters, [](const auto& item) { return !item.second.requires_grad(); });
  const std::optional<std::string> unlike = first_unlike(identity.trained, saved.first_sketch);
  const bool is_foreign =
      unlike && (parameters.empty() || first_unlike(parameters, sketch(saved.model)));
  TORCH_CHECK(replicas_.sum(is_foreign && replicas_.is_first() ? 1 : 0) == 0,
              "the checkpoint is of a run that started from other weights",
              unlike ? c10::str(" (\"", *unlike, "\" differs)") : "",
              ": pass the model as that run got it or left it, or remove the checkpoint. Nothing "
              "was changed");
  return saved;
}

void Run::check_ranks_agree() const {
  RunDescription::Text shared = state_.description;
  shared["checkpoints"] = c10::str(state_.history.epochs.size(), " ", state_.position.step);
  for (const auto& [name, text] : shared) {
    const double mine = checksum(text);
    TORCH_CHECK(replicas_.sum(mine == replicas_.of_first(mine) ? 0 : 1) == 0,
                "the ranks differ in their ", name,
                ": give each the same data, options and checkpoint file");
  }
}

void Run::share(const NamedTensors& tensors) const {
  for (const auto& [name, tensor] : replicas_.alone() ? NamedTensors() : tensors) {
    broadcast_parameters({tensor}, *options_.backend());
  }
}

void Run::carry_out(int64_t layer, const std::function<Plan(const TrainOptions&)>& make_plan,
                    const std::function<Stage(const Plan&)>& make_stage) {
  if (layer < state_.position.layer) {
    return;
  }
  try {
    std::vector<Plan>& plans = state_.history.plans;
    if (layer > state_.position.layer) {
      resumed_.clear();
      state_.position = {.layer = layer};
      // Pilot runs on other ranks may have rounded their way to another plan.
      for_each_field(plans.emplace_back(make_plan(options_)),
                     [&]<typename T>(const char*, T& field) {
                       if constexpr (std::is_arithmetic_v<T>) {
                         field = replicas_.of_first(field);
                       }
                     });
      share(state_.model);
    } else if (!has_plans(resumed_)) {
      plans.push_back(plan_of_old_run(resumed_, state_, options_, make_plan));
    }
    const std::function save = [&](const Snapshot& snapshot) { saver_->save(snapshot); };
    run_loop(make_stage(plans.back()), options_, replicas_, state_, std::exchange(resumed_, {}),
             saver_ ? save : nullptr);
  } catch (...) {
    if (saver_) {
      saver_->go_back();
    }
    throw;
  }
}

} // namespace liestack::detail
