#include "train/fit.h"

#include "support/checksum.h"
#include "train/schedule.h"
#include "train/snapshot.h"

#include <torch/utils.h>

#include <cmath>

namespace liestack::detail {

namespace {

Settings settings_of(const TrainOptions& options) {
  const auto number = [](const auto& value) {
    return value ? static_cast<double>(*value) : kUnset;
  };
  return {{"epochs", number(options.epochs())},
          {"batch_size", number(options.batch_size())},
          {"optimizer", number(options.optimizer())},
          {"lr", number(options.lr())},
          {"momentum", number(options.momentum())},
          {"weight_decay", number(options.weight_decay())},
          {"final_lr_share", options.final_lr_share()},
          {"max_steps", number(options.max_steps())},
          {"loss_threshold", number(options.loss_threshold())},
          {"seed", options.seed()}};
}

} // namespace

/// One task under way.
class Fit::Run {
 public:
  Run(Fit& fit, const Task& task)
      : fit_(fit), options_(fit.options_), position_(fit.position_), task_(task),
        schedule_(resolve(task.schedule, options_)), optimizer_(task.sets, schedule_),
        noise_(Noise(options_.seed()).fork(task.layer)),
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
    while (!position_.finished && !fit_.history_.stopped) {
      run_epoch();
      if (options_.checkpoint().save && fit_.replicas_.is_first()) {
        options_.checkpoint().save(
            take_snapshot(fit_.model_, position_, fit_.history_, fit_.settings_, optimizer_.get()));
      }
    }
    optimizer_.get().zero_grad();
  }

 private:
  [[nodiscard]] at::Device device() const { return optimizer_.parameters().front().device(); }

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
    while (progress.step < progress.steps && !fit_.history_.stopped) {
      const int64_t begin = progress.step++ * schedule_.batch_size;
      const int64_t count = std::min(schedule_.batch_size, task_.rows - begin);
      try {
        position_.epoch_loss_sum +=
            step(order.narrow(0, begin, count)) * static_cast<double>(count);
        ++position_.step;
        progress.loss = position_.epoch_loss_sum / static_cast<double>(begin + count);
        if (progress.step == progress.steps) {
          close_epoch(progress);
        }
      } catch (const c10::Error& error) {
        TORCH_CHECK(false, task_.stage, ", epoch ", progress.epoch, ", step ", progress.step, ": ",
                    error.msg());
      }
      Progress shown = progress;
      if (options_.on_progress()) {
        options_.on_progress()(shown);
      }
      fit_.history_.stopped = fit_.replicas_.sum(shown.stop ? 1 : 0) > 0;
    }
  }

  void close_epoch(Progress& progress) {
    for (const at::Tensor& parameter : optimizer_.parameters()) {
      TORCH_CHECK(parameter.isfinite().all().item<bool>(),
                  "training diverged (a parameter is NaN or Inf): lower lr");
    }
    if (task_.validate) {
      progress.validation = task_.validate();
    }
    fit_.history_.epochs.push_back({task_.layer, progress.loss, progress.validation});
    position_.epoch_loss_sum = 0;
    position_.finished =
        position_.step == steps_ || progress.loss <= options_.loss_threshold().value_or(-HUGE_VAL);
  }

  // Returns the mean loss of the rows at `indices`.
  double step(const at::Tensor& indices) {
    const double done = static_cast<double>(position_.step) / static_cast<double>(steps_);
    const double lr = schedule_.lr * std::lerp(1.0, options_.final_lr_share(), done);
    const Replicas& replicas = fit_.replicas_;
    if (task_.descend && schedule_.optimizer == OptimizerKind::SGD && schedule_.momentum == 0 &&
        replicas.alone()) {
      if (const at::Tensor loss = task_.descend(indices, lr, position_.step); loss.defined()) {
        return loss.item<double>();
      }
    }

    const at::AutoGradMode enable_grad(true);
    const auto [begin, end, share] = replicas.shard(indices.size(0));
    optimizer_.get().zero_grad();
    const at::Tensor loss =
        task_.loss(indices.slice(0, begin, end), noise_.fork(position_.step).from_row(begin));
    const double value = replicas.sum(share * loss.item<double>());
    TORCH_CHECK(std::isfinite(value), "training diverged (the loss is ", value, "): lower lr");
    loss.backward();
    if (!replicas.alone()) {
      average_gradients(optimizer_.parameters(), *options_.backend(), share);
    }
    optimizer_.step(lr);
    return value;
  }

  Fit& fit_;
  const TrainOptions& options_;
  Position& position_;
  const Task& task_;
  Schedule schedule_;
  ScheduledOptimizer optimizer_;
  Noise noise_;
  int64_t epoch_steps_;
  int64_t steps_;
};

Fit::Fit(const TrainOptions& options, NamedTensors model, const Identity& identity)
    : options_(options), model_(std::move(model)), settings_(identity.settings),
      replicas_(options.backend(), model_.begin()->second.device()),
      resumed_(options.checkpoint().load ? options.checkpoint().load() : Snapshot()) {
  settings_.merge(settings_of(options));
  if (options.checkpoint().save || !resumed_.empty() || !replicas_.alone()) {
    constexpr uint64_t kExactInADouble = uint64_t{1} << 48U;
    settings_["layers"] = checksum(identity.layers) % kExactInADouble;
    for (const at::Tensor& tensor : identity.data) {
      settings_["data"] += checksum(tensor) % kExactInADouble;
    }
  }
  if (!resumed_.empty()) {
    restore_run(resumed_, settings_, model_, position_, history_);
  }
  if (replicas_.alone()) {
    return;
  }
  Settings shared = settings_;
  shared["checkpoints"] = static_cast<double>(history_.epochs.size() + position_.step);
  for (const auto& [name, mine] : shared) {
    const double first = replicas_.sum(replicas_.is_first() ? mine : 0);
    TORCH_CHECK(replicas_.sum(mine == first ? 0 : 1) == 0, "the ranks differ in their ", name,
                ": give each the same data, options and checkpoint file");
  }
  for (const auto& [name, tensor] : model_) {
    broadcast_parameters({tensor}, *options.backend());
  }
}

void Fit::run(const Task& task) {
  if (task.layer >= position_.layer) {
    Run(*this, task).finish();
  }
}

} // namespace liestack::detail
