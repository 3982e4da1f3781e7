#include "train/loop/loop.h"

#include "nn/checks.h"
#include "support/fail.h"
#include "support/interrupt.h"
#include "train/plan/schedule.h"

#include <ATen/autocast_mode.h>

#include <cmath>

namespace liestack::detail {
namespace {

// The state of L-BFGS is many times the model's size.
constexpr int64_t kIterationsPerSave = 10;

std::string place_of(const Progress& progress) {
  return c10::str(progress.stage, ", epoch ", progress.epoch, ", step ", progress.step, ": ");
}

struct Loop {
  void save() const {
    if (write) {
      write(take_snapshot(state, optimizer.get()));
    }
  }

  // Runs to the end of the current epoch, or until the callback stops it.
  void run_epoch() {
    const int64_t epoch = position.step / epoch_steps;
    const at::Tensor order =
        is_full_batch ? at::Tensor()
                      : stage.selection.shuffled(noise.fork(-1 - epoch)).to(stage.rows.home());
    Progress progress{.stage = plan.stage,
                      .epoch = epoch + 1,
                      .epochs = plan.epochs,
                      .step = position.step % epoch_steps,
                      .steps = std::min(epoch_steps, plan.steps - (epoch * epoch_steps)),
                      .validation = std::nullopt};
    const NamedTensors sound = copy_of(state.model);
    while (progress.step < progress.steps && !state.history.stopped) {
      try {
        try {
          advance(order, progress);
        } catch (...) {
          take(sound);
          optimizer.get().zero_grad();
          throw;
        }
      } catch (const DivergenceError& error) {
        fail<DivergenceError>(place_of(progress), error.msg());
      } catch (const c10::OutOfMemoryError&) {
        throw;
      } catch (const c10::Error& error) {
        fail(place_of(progress), error.msg());
      }
      state.history.stopped = replicas.sum(asks_to_stop(progress) ? 1 : 0) > 0;
    }
  }

  // If the callback throws, the checkpoint still follows the model, so that the caller can resume
  // with the model that it holds.
  [[nodiscard]] bool asks_to_stop(Progress progress) const {
    try {
      if (options.on_progress()) {
        options.on_progress()(progress);
      }
    } catch (...) {
      save();
      throw;
    }
    return progress.stop;
  }

  void advance(const at::Tensor& order, Progress& progress) {
    allow_interrupt();
    at::autocast::clear_cache(); // In LibTorch 2.5, a cast made without autograd would be used
                                 // again.
    const TrustedValues checked_as_a_whole;
    const int64_t begin = progress.step++ * plan.batch_size;
    const int64_t count = std::min(plan.batch_size, plan.rows - begin);
    const double done = static_cast<double>(position.step) / static_cast<double>(plan.steps);
    stage.take_step(
        {is_full_batch ? order : order.narrow(0, begin, count), noise.fork(position.step),
         plan.lr * std::lerp(1.0, plan.final_lr_share, done), position.step, optimizer, replicas,
         [&](const at::Tensor& loss, double share) { record(loss.detach(), share, count); }});
    at::autocast::clear_cache(); // It holds casts of the weights from before the step.
    ++position.step;
    if (progress.step == progress.steps) {
      read_losses();
    }
    progress.loss = position.epoch_loss_sum / static_cast<double>(begin + count);
    if (progress.step == progress.steps) {
      close_epoch(progress);
    }
  }

  // Unless somebody needs the loss now, it stays on its device.
  void record(const at::Tensor& loss, double share, int64_t rows) {
    if (loss.is_cpu() || options.on_progress() || !replicas.alone()) {
      add_to_loss_sum(replicas.sum(share * loss.item<double>()), rows);
    } else {
      unread_losses.push_back(loss);
      unread_rows.push_back(rows);
    }
  }

  void read_losses() {
    const at::Tensor losses =
        unread_losses.empty()
            ? at::Tensor()
            : at::stack(std::exchange(unread_losses, {})).to(at::kCPU, at::kDouble);
    for (size_t i = 0; const int64_t rows : std::exchange(unread_rows, {})) {
      add_to_loss_sum(losses.const_data_ptr<double>()[i++], rows);
    }
  }

  void add_to_loss_sum(double loss, int64_t rows) {
    if (!std::isfinite(loss)) {
      fail<DivergenceError>("training diverged (the loss is ", loss, "): lower lr");
    }
    position.epoch_loss_sum += loss * static_cast<double>(rows);
  }

  void close_epoch(Progress& progress) {
    for (const at::Tensor& parameter : optimizer.parameters()) {
      const auto [least, most] = parameter.detach().aminmax(); // One pass, which keeps NaN.
      if (!std::isfinite(least.item<double>()) || !std::isfinite(most.item<double>())) {
        fail<DivergenceError>("training diverged (a parameter is NaN or Inf): lower lr");
      }
    }
    if (stage.validate) {
      const double score = progress.validation.emplace(stage.validate());
      // Of equal scores, the later one wins.
      if (std::ranges::all_of(state.history.epochs, [&](const History::Epoch& epoch) {
            return stage.better * score >= stage.better * epoch.validation.value_or(score);
          })) {
        state.best = copy_of(state.model);
      }
    }
    state.history.epochs.push_back({stage.layer, progress.loss, progress.validation});
    position.epoch_loss_sum = 0;
    if (position.step == plan.steps || optimizer.has_converged() ||
        progress.loss <= options.loss_threshold().value_or(-HUGE_VAL)) {
      conclude();
    }
  }

  void conclude() {
    position.finished = true;
    if (!state.best.empty()) {
      take(std::exchange(state.best, {}));
    }
    if (stage.conclude) {
      stage.conclude();
    }
    const NamedTensors before = std::exchange(state.before_training, {});
    if (plan.keeps_better && !before.empty()) {
      const NamedTensors trained = copy_of(state.model);
      const double loss = stage.training_loss();
      take(before);
      if (loss <= stage.training_loss()) {
        take(trained);
      }
    }
  }

  void take(const NamedTensors& tensors) const {
    restore(state.model, tensors);
    at::autocast::clear_cache();
  }

  const Stage& stage;
  const TrainOptions& options;
  const Replicas& replicas;
  RunState& state;
  const std::function<void(const Snapshot&)>& write;

  const Plan& plan = stage.plan;
  Position& position = state.position;
  ScheduledOptimizer optimizer{
      stage.sets, plan, memory_budget(options.memory_budget(), stage.rows.options().device(), 0)};
  Noise noise = Noise(options.seed()).fork(stage.layer);
  int64_t epoch_steps = steps_per_epoch(plan);
  bool is_full_batch = plan.optimizer == OptimizerKind::LBFGS;
  std::vector<at::Tensor> unread_losses = {};
  std::vector<int64_t> unread_rows = {};
};

} // namespace

void run_loop(const Stage& stage, const TrainOptions& options, const Replicas& replicas,
              RunState& state, const Snapshot& resumed,
              const std::function<void(const Snapshot&)>& save) {
  Loop loop{stage, options, replicas, state, save};
  Position& position = state.position;
  if (!resumed.empty()) {
    restore_optimizer(resumed, loop.optimizer.get(), stage.rows.options().device());
  } else if (stage.plan.steps ==
             0) { // Its start is its result, which another process may not draw again.
    loop.conclude();
    loop.save();
  }
  while (!position.finished && !state.history.stopped) {
    loop.run_epoch();
    if (!loop.is_full_batch || position.finished || state.history.stopped ||
        position.step % kIterationsPerSave == 0) {
      loop.save();
    }
  }
  loop.optimizer.get().zero_grad();
}

} // namespace liestack::detail
