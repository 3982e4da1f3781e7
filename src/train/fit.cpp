#include "train/fit.h"

#include "nn/checks.h"
#include "stiefel/tag_storage.h"
#include "support/checksum.h"
#include "support/fail.h"
#include "train/schedule.h"
#include "train/snapshot_version1.h"
#include "train/start.h"

#include <torch/utils.h>

#include <cmath>

namespace liestack::detail {

namespace {

void add_options(RunDescription& description, const TrainOptions& options) {
  std::optional<std::string> optimizer;
  if (const auto& kind = options.optimizer()) {
    optimizer = kind == OptimizerKind::SGD ? "SGD" : "Adam";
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

std::string place_of(const Progress& progress) {
  return c10::str(progress.stage, ", epoch ", progress.epoch, ", step ", progress.step, ": ");
}

} // namespace

/// One task under way.
class Fit::Run {
 public:
  Run(Fit& fit, const Task& task)
      : fit_(fit), options_(fit.options_), position_(fit.state_.position),
        history_(fit.state_.history), task_(task), schedule_(resolve(task.schedule, options_)),
        optimizer_(task.sets, schedule_), noise_(Noise(options_.seed()).fork(task.layer)),
        epoch_steps_(((task.rows - 1) / schedule_.batch_size) + 1),
        steps_(epoch_steps_ * std::min(schedule_.epochs, INT64_MAX / epoch_steps_)) {
    steps_ = std::min(steps_, options_.max_steps().value_or(steps_));
    if (position_.layer == task.layer) {
      restore_optimizer(fit.resumed_, optimizer_.get(), device());
      fit.resumed_.clear();
    } else {
      position_ = {.layer = task.layer, .finished = steps_ == 0};
    }
  }

  void finish() {
    while (!position_.finished && !history_.stopped) {
      run_epoch();
      save();
    }
    optimizer_.get().zero_grad();
  }

 private:
  [[nodiscard]] at::Device device() const { return optimizer_.parameters().front().device(); }

  void save() const {
    if (options_.checkpoint().save && fit_.replicas_.is_first()) {
      options_.checkpoint().save(take_snapshot(fit_.state_, optimizer_.get()));
    }
  }

  // Whether the callback asks to stop. If it throws, the checkpoint still follows the model, so
  // that the caller can resume with the model that it holds.
  [[nodiscard]] bool report(Progress progress) const {
    try {
      if (options_.on_progress()) {
        options_.on_progress()(progress);
      }
    } catch (...) {
      save();
      throw;
    }
    return progress.stop;
  }

  // Runs to the end of the current epoch, or until the callback stops it.
  void run_epoch() {
    const int64_t epoch = position_.step / epoch_steps_;
    const at::Tensor order = noise_.fork(-1 - epoch).permutation(task_.rows).to(device());
    Progress progress{.stage = task_.stage,
                      .epoch = epoch + 1,
                      .epochs = ((steps_ - 1) / epoch_steps_) + 1,
                      .step = position_.step % epoch_steps_,
                      .steps = std::min(epoch_steps_, steps_ - (epoch * epoch_steps_)),
                      .validation = std::nullopt};
    while (progress.step < progress.steps && !history_.stopped) {
      const int64_t begin = progress.step++ * schedule_.batch_size;
      const int64_t count = std::min(schedule_.batch_size, task_.rows - begin);
      try {
        step(order.narrow(0, begin, count));
        ++position_.step;
        if (progress.step == progress.steps) {
          read_losses();
        }
        progress.loss = position_.epoch_loss_sum / static_cast<double>(begin + count);
        if (progress.step == progress.steps) {
          close_epoch(progress);
        }
      } catch (const DivergenceError& error) {
        fail<DivergenceError>(place_of(progress), error.msg());
      } catch (const c10::Error& error) {
        fail(place_of(progress), error.msg());
      }
      history_.stopped = fit_.replicas_.sum(report(progress) ? 1 : 0) > 0;
    }
  }

  void close_epoch(Progress& progress) {
    for (const at::Tensor& parameter : optimizer_.parameters()) {
      if (!parameter.isfinite().all().item<bool>()) {
        fail<DivergenceError>("training diverged (a parameter is NaN or Inf): lower lr");
      }
    }
    if (task_.validate) {
      progress.validation = task_.validate();
    }
    history_.epochs.push_back({task_.layer, progress.loss, progress.validation});
    position_.epoch_loss_sum = 0;
    position_.finished =
        position_.step == steps_ || progress.loss <= options_.loss_threshold().value_or(-HUGE_VAL);
  }

  // Adds the mean `loss` of this rank's `share` of `rows` rows to the epoch's. Unless somebody
  // needs it now, it stays on its device.
  void add_loss(const at::Tensor& loss, int64_t rows, double share = 1) {
    const at::Tensor mean = loss.detach();
    if (mean.is_cpu() || options_.on_progress() || !fit_.replicas_.alone()) {
      add_to_loss_sum(fit_.replicas_.sum(share * mean.item<double>()), rows);
    } else {
      unread_losses_.push_back(mean);
      unread_rows_.push_back(rows);
    }
  }

  void add_to_loss_sum(double loss, int64_t rows) {
    if (!std::isfinite(loss)) {
      fail<DivergenceError>("training diverged (the loss is ", loss, "): lower lr");
    }
    position_.epoch_loss_sum += loss * static_cast<double>(rows);
  }

  void read_losses() {
    if (unread_losses_.empty()) {
      return;
    }
    const at::Tensor losses =
        at::stack(std::exchange(unread_losses_, {})).to(at::kCPU, at::kDouble);
    for (size_t i = 0; const int64_t rows : std::exchange(unread_rows_, {})) {
      add_to_loss_sum(losses.const_data_ptr<double>()[i++], rows);
    }
  }

  void step(const at::Tensor& indices) {
    const TrustedValues checked_as_a_whole;
    const double done = static_cast<double>(position_.step) / static_cast<double>(steps_);
    const double lr = schedule_.lr * std::lerp(1.0, options_.final_lr_share(), done);
    const Replicas& replicas = fit_.replicas_;
    if (task_.descend && schedule_.optimizer == OptimizerKind::SGD && schedule_.momentum == 0 &&
        replicas.alone()) {
      if (const at::Tensor loss = task_.descend(indices, lr, position_.step); loss.defined()) {
        add_loss(loss, indices.size(0));
        return;
      }
    }

    const at::AutoGradMode enable_grad(true);
    const auto [begin, end, share] = replicas.shard(indices.size(0));
    optimizer_.get().zero_grad();
    const at::Tensor loss =
        task_.loss(indices.slice(0, begin, end), noise_.fork(position_.step).from_row(begin));
    add_loss(loss, indices.size(0), share);
    loss.backward();
    if (!replicas.alone()) {
      average_gradients(optimizer_.parameters(), *options_.backend(), share);
    }
    optimizer_.step(lr);
  }

  Fit& fit_;
  const TrainOptions& options_;
  Position& position_;
  History& history_;
  const Task& task_;
  Schedule schedule_;
  ScheduledOptimizer optimizer_;
  Noise noise_;
  int64_t epoch_steps_;
  int64_t steps_;
  std::vector<at::Tensor> unread_losses_;
  std::vector<int64_t> unread_rows_;
};

Fit::Fit(const TrainOptions& options, NamedTensors model, Identity identity,
         const std::function<void()>& prepare)
    : options_(options), replicas_(options.backend(), model.begin()->second.device()),
      resumed_(options.checkpoint().load ? options.checkpoint().load() : Snapshot()) {
  state_.model = std::move(model);
  for (const auto& [name, tensor] : state_.model) {
    offer_label(tensor, name);
  }
  if (!options.checkpoint().save && resumed_.empty() && replicas_.alone()) {
    prepare();
    return;
  }
  RunDescription& description = identity.description.add_data("data", identity.data);
  add_options(description, options);
  state_.description = description.text();
  if (resumed_.empty()) {
    state_.start = sketch(state_.model);
    prepare();
  } else {
    const RunState saved = state_in(resumed_);
    if (const auto difference = description.difference_from(
            saved.description.empty()
                ? description_in_version1(resumed_, description, identity.data)
                : saved.description)) {
      fail("the checkpoint was made with ", *difference, ": resume with the same, or remove it");
    }
    check_fit(state_.model, saved.model, "the checkpoint");
    check_start(saved, repeatable_part(state_.model, identity.drawn));
    prepare();
    restore(state_.model, saved.model, "the checkpoint");
    state_ = {state_.description, saved.start, state_.model, saved.position, saved.history};
  }
  if (!replicas_.alone()) {
    check_ranks_agree();
    for (const auto& [name, tensor] : state_.model) {
      broadcast_parameters({tensor}, *options.backend());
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
  if (task.layer >= state_.position.layer) {
    Run(*this, task).finish();
  }
}

} // namespace liestack::detail
