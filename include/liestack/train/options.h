#pragma once

#include <liestack/train/plan.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace c10d {
class Backend;
} // namespace c10d

namespace liestack {

/// Where training stands after a step. Layers, epochs and steps count from 1.
struct Progress {
  /// "layer 2", "head" or "fine-tuning".
  std::string stage;
  int64_t epoch = 0;
  int64_t epochs = 0;

  /// Within the epoch. `step == steps` marks its end.
  int64_t step = 0;
  int64_t steps = 0;

  /// The mean over the epoch so far.
  double loss = 0;

  /// At the end of an epoch, if rows were held out: their accuracy for a classifier, their squared
  /// error per row for an autoencoder or a regressor, with all columns in their mean unit.
  std::optional<double> validation;

  /// A callback sets this to end training now, after a checkpoint.
  bool stop = false;
};

/// What training did.
struct History {
  /// One finished epoch.
  struct Epoch {
    /// The layer being pretrained; 0 in fine-tuning.
    int64_t layer = 0;
    double loss = 0;
    std::optional<double> validation;
  };
  std::vector<Epoch> epochs;

  /// What was chosen for each stage that has begun.
  std::vector<Plan> plans;

  /// Whether the callback stopped it.
  bool stopped = false;
};

/// All that training needs to go on bit for bit: the model, the optimizer and the position.
using Snapshot = std::map<std::string, torch::Tensor>;

/// Where snapshots are kept; see `checkpoint_file`.
struct Checkpointer {
  /// Called at the start. Training resumes from the snapshot unless that is empty.
  std::function<Snapshot()> load;

  /// Called after each epoch and on a stop. The tensors are live: copy them to keep them.
  std::function<void(const Snapshot&)> save;
};

/// The caller keeps the backend alive.
using BackendPointer = c10d::Backend*;

/// Options for `pretrain` and `fine_tune`. Each sets itself alone, and the `Plan` shows what was
/// chosen for those that are unset.
struct TrainOptions {
  /// With false, nothing follows the data: what is unset comes from the model's own `Schedule`, and
  /// all other help in the `Plan` is off.
  TORCH_ARG(bool, automatic) = true;

  /// Passes over the data, per layer; 0 trains nothing.
  TORCH_ARG(std::optional<int64_t>, epochs);
  TORCH_ARG(std::optional<int64_t>, batch_size);
  TORCH_ARG(std::optional<OptimizerKind>, optimizer);

  /// The first step's rate. It is required when `optimizer` is neither L-BFGS nor the model's own.
  TORCH_ARG(std::optional<double>, lr);

  /// SGD's momentum, or Adam's β₁.
  TORCH_ARG(std::optional<double>, momentum);

  /// For matrices that are not orthonormal. Under L-BFGS, the loss gains ½·weight_decay·‖W‖².
  TORCH_ARG(std::optional<double>, weight_decay);

  /// How first-order steps return to the manifold. L-BFGS always searches along geodesics.
  TORCH_ARG(Retraction, retraction) = Retraction::Geodesic;

  /// The rate falls linearly to this share of `lr`; 1 keeps it constant.
  TORCH_ARG(double, final_lr_share) = 0;

  /// Ends a layer after this many steps, if that comes before `epochs`.
  TORCH_ARG(std::optional<int64_t>, max_steps);

  /// Ends a layer once an epoch's mean loss is at most this.
  TORCH_ARG(std::optional<double>, loss_threshold);

  /// How much each row counts: `[rows]`, and not negative. Only their ratios matter.
  TORCH_ARG(torch::Tensor, row_weights);

  /// The most bytes to keep of a layer's codes, of the data on a device, or of L-BFGS's history.
  /// Codes and data that do not fit are made anew for each batch. By default it is 256 MiB for a
  /// model on the CPU, and 4 GiB on another device.
  TORCH_ARG(std::optional<int64_t>, memory_budget);

  /// Decides the order of rows, dropout, sampled states and the validation split.
  TORCH_ARG(uint64_t, seed) = 0;

  /// Called after every step. On a GPU, each step then waits for its loss.
  TORCH_ARG(std::function<void(Progress&)>, on_progress);

  /// Saves and resumes the run.
  TORCH_ARG(Checkpointer, checkpoint);

  /// Trains with other processes. Each passes the same data and options, starts from the model of
  /// rank 0, and computes its share of every batch. Only rank 0 saves checkpoints.
  TORCH_ARG(BackendPointer, backend) = nullptr;
};

} // namespace liestack
