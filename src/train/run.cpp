#include "train/run.h"

#include "nn/checks.h"
#include "support/fail.h"
#include "support/interrupt.h"
#include "train/closed_form_sgd.h"
#include "train/schedule.h"

#include <ATen/TensorOperators.h>
#include <ATen/autocast_mode.h>
#include <torch/utils.h>

#include <cmath>

namespace liestack::detail {
namespace {

// The state of L-BFGS is many times the model's size.
constexpr int64_t kIterationsPerSave = 10;

std::string place_of(const Progress& progress) {
  return c10::str(progress.stage, ", epoch ", progress.epoch, ", step ", progress.step, ": ");
}

Schedule as_in_version1(Schedule schedule) {
  schedule.least_steps = 0;
  if (schedule.optimizer == OptimizerKind::LBFGS) {
    schedule.optimizer = OptimizerKind::SGD;
  }
  return schedule;
}

} // namespace

Run::Run(const Task& task, const TrainOptions& options, const Replicas& replicas, RunState& state,
         const Snapshot& resumed, Saver* saver)
    : task_(task), options_(options), replicas_(replicas), saver_(saver), state_(state),
      position_(state.position), history_(state.history), rows_(task.selection.size()),
      schedule_(resolve(state.began_in_version1 ? as_in_version1(task.schedule) : task.schedule,
                        options, rows_)),
      optimizer_(task.sets, schedule_, memory_budget(options, task.rows.options().device(), 0)),
      noise_(Noise(options.seed()).fork(task.layer)),
      epoch_steps_(((rows_ - 1) / schedule_.batch_size) + 1) {
  const bool is_resumed = position_.layer == task.layer;
  if (is_resumed) {
    restore_optimizer(resumed, optimizer_.get(), device());
    schedule_.epochs = position_.epochs.value_or(schedule_.epochs);
  } else if (task.choose_epochs && schedule_.least_steps > 0 && !options.epochs() &&
             !options.max_steps() && schedule_.epochs > task.schedule.epochs) {
    const auto chosen = static_cast<double>(task.choose_epochs(schedule_));
    schedule_.epochs = std::llround(replicas.sum(replicas.is_first() ? chosen : 0));
  }
  steps_ = epoch_steps_ * std::min(schedule_.epochs, INT64_MAX / epoch_steps_);
  steps_ = std::min(steps_, options.max_steps().value_or(steps_));
  if (!is_resumed) {
    position_ = {.layer = task.layer, .finished = steps_ == 0, .epochs = schedule_.epochs};
  }
}

void Run::finish() {
  while (!position_.finished && !history_.stopped) {
    run_epoch();
    if (!is_full_batch() || position_.finished || history_.stopped ||
        position_.step % kIterationsPerSave == 0) {
      save();
    }
  }
  optimizer_.get().zero_grad();
}

void Run::save() const {
  if (saver_ != nullptr) {
    saver_->save(take_snapshot(state_, optimizer_.get()));
  }
}

// Whether the callback asks to stop. If it throws, the checkpoint still follows the model, so that
// the caller can resume with the model that it holds.
bool Run::report(Progress progress) const {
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
void Run::run_epoch() {
  const int64_t epoch = position_.step / epoch_steps_;
  const at::Tensor order =
      is_full_batch() ? at::Tensor()
                      : task_.selection.shuffled(noise_.fork(-1 - epoch)).to(task_.rows.home());
  Progress progress{.stage = task_.stage,
                    .epoch = epoch + 1,
                    .epochs = ((steps_ - 1) / epoch_steps_) + 1,
                    .step = position_.step % epoch_steps_,
                    .steps = std::min(epoch_steps_, steps_ - (epoch * epoch_steps_)),
                    .validation = std::nullopt};
  const NamedTensors sound = copy_of(state_.model);
  while (progress.step < progress.steps && !history_.stopped) {
    try {
      try {
        advance(order, progress);
      } catch (...) {
        restore(state_.model, sound);
        optimizer_.get().zero_grad();
        throw;
      }
    } catch (const DivergenceError& error) {
      fail<DivergenceError>(place_of(progress), error.msg());
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const c10::Error& error) {
      fail(place_of(progress), error.msg());
    }
    history_.stopped = replicas_.sum(report(progress) ? 1 : 0) > 0;
  }
}

void Run::advance(const at::Tensor& order, Progress& progress) {
  allow_interrupt();
  at::autocast::clear_cache(); // In LibTorch 2.5, a cast made without autograd would be used again.
  const TrustedValues checked_as_a_whole;
  const int64_t begin = progress.step++ * schedule_.batch_size;
  const int64_t count = std::min(schedule_.batch_size, rows_ - begin);
  if (is_full_batch()) {
    const auto [loss, has_converged] = optimizer_.iterate(task_, replicas_);
    has_converged_ = has_converged;
    add_to_loss_sum(loss, count);
  } else {
    step(order.narrow(0, begin, count));
  }
  at::autocast::clear_cache(); // It holds casts of the weights from before the step.
  ++position_.step;
  if (progress.step == progress.steps) {
    read_losses();
  }
  progress.loss = position_.epoch_loss_sum / static_cast<double>(begin + count);
  if (progress.step == progress.steps) {
    close_epoch(progress);
  }
}

void Run::step(const at::Tensor& indices) {
  const double done = static_cast<double>(position_.step) / static_cast<double>(steps_);
  const double lr = schedule_.lr * std::lerp(1.0, options_.final_lr_share(), done);
  if (task_.descend && schedule_.optimizer == OptimizerKind::SGD && schedule_.momentum == 0 &&
      replicas_.alone()) {
    if (const at::Tensor loss = task_.descend(indices, lr, position_.step); loss.defined()) {
      add_loss(loss, indices.size(0));
      return;
    }
  }

  if (task_.closed_form && schedule_.optimizer == OptimizerKind::SGD && replicas_.alone()) {
    const ClosedForm gradients = task_.closed_form(indices, noise_.fork(position_.step));
    add_loss(gradients.value, indices.size(0));
    step_by_closed_form(optimizer_.get(), lr, gradients);
    return;
  }

  const at::AutoGradMode enable_grad(true);
  const auto [begin, end, share] = replicas_.shard(indices.size(0));
  optimizer_.get().zero_grad();
  const at::Tensor loss =
      task_.loss(indices.slice(0, begin, end), noise_.fork(position_.step).from_row(begin));
  add_loss(loss, indices.size(0), share);
  loss.backward();
  replicas_.add_gradients(optimizer_.parameters(), share);
  task_.around_step([&] { optimizer_.step(lr); });
}

// Of equal scores, the later one wins.
bool Run::is_best_so_far(double validation) const {
  return std::ranges::all_of(history_.epochs, [&](const History::Epoch& epoch) {
    return task_.better * validation >= task_.better * epoch.validation.value_or(validation);
  });
}

void Run::close_epoch(Progress& progress) {
  for (const at::Tensor& parameter : optimizer_.parameters()) {
    const auto [least, most] = parameter.detach().aminmax(); // One pass, which keeps NaN.
    if (!(least.isfinite() & most.isfinite()).item<bool>()) {
      fail<DivergenceError>("training diverged (a parameter is NaN or Inf): lower lr");
    }
  }
  if (task_.validate) {
    progress.validation = task_.validate();
    if (!state_.began_in_version1 && is_best_so_far(*progress.validation)) {
      state_.best = copy_of(state_.model);
    }
  }
  history_.epochs.push_back({task_.layer, progress.loss, progress.validation});
  position_.epoch_loss_sum = 0;
  position_.finished = position_.step == steps_ || has_converged_ ||
                       progress.loss <= options_.loss_threshold().value_or(-HUGE_VAL);
  if (position_.finished) {
    choose_result();
  }
}

void Run::choose_result() {
  const auto take = [&](const NamedTensors& tensors) {
    restore(state_.model, tensors);
    at::autocast::clear_cache();
  };
  if (!state_.best.empty()) {
    take(std::exchange(state_.best, {}));
  }
  if (!state_.given.empty()) {
    const NamedTensors trained = copy_of(state_.model);
    const double loss = task_.training_loss();
    take(std::exchange(state_.given, {}));
    if (loss <= task_.training_loss()) {
      take(trained);
    }
  }
}

// Adds the mean `loss` of this rank's `share` of `rows` rows to the epoch's. Unless somebody needs
// it now, it stays on its device.
void Run::add_loss(const at::Tensor& loss, int64_t rows, double share) {
  const at::Tensor mean = loss.detach();
  if (mean.is_cpu() || options_.on_progress() || !replicas_.alone()) {
    add_to_loss_sum(replicas_.sum(share * mean.item<double>()), rows);
  } else {
    unread_losses_.push_back(mean);
    unread_rows_.push_back(rows);
  }
}

void Run::add_to_loss_sum(double loss, int64_t rows) {
  if (!std::isfinite(loss)) {
    fail<DivergenceError>("training diverged (the loss is ", loss, "): lower lr");
  }
  position_.epoch_loss_sum += loss * static_cast<double>(rows);
}

void Run::read_losses() {
  if (unread_losses_.empty()) {
    return;
  }
  const at::Tensor losses = at::stack(std::exchange(unread_losses_, {})).to(at::kCPU, at::kDouble);
  for (size_t i = 0; const int64_t rows : std::exchange(unread_rows_, {})) {
    add_to_loss_sum(losses.const_data_ptr<double>()[i++], rows);
  }
}

} // namespace liestack::detail
