#pragma once

#include <liestack/nn/pretrainable.h>
#include <liestack/stiefel/retraction.h>

#include <iosfwd>
#include <string>

namespace liestack {

/// Every choice of one stage of training. It is made before the first step, from the options, the
/// data and any pilot runs, and the loop only carries it out. A run resumes under its own plan.
struct Plan {
  /// "layer 2", "head" or "fine-tuning".
  std::string stage;

  /// How many rows an epoch draws.
  int64_t rows = 0;

  /// The columns with outliers, or with nothing but rounding, which all summaries ignore.
  int64_t mended_columns = 0;

  /// As in `TrainOptions`. `steps` is for all epochs together, and at most `max_steps`.
  OptimizerKind optimizer = OptimizerKind::SGD;
  int64_t epochs = 0, steps = 0, batch_size = 1;
  double lr = 0, final_lr_share = 0, momentum = 0, weight_decay = 0;
  Retraction retraction = Retraction::Geodesic;

  /// As in `FineTuneOptions`.
  double dropout = 0, input_dropout = 0, input_noise = 0;

  /// Whether a Lie layer starts from the eigenvectors of its inputs.
  bool from_eigenvectors = false;

  /// Whether the rate of each free layer follows its own width.
  bool layer_rates = false;

  /// If it is not 0, no gain sets the size of the hidden units, and the biases' rate is multiplied
  /// by this.
  double unit_size = 0;

  /// Whether free layers step as if their inputs were centred, or an RBM as if it were `centred`.
  bool centring = false;

  /// Whether Gaussian units keep their variance, as in a run that an earlier release began.
  bool keeps_variance = false;

  /// Whether the stack goes back to how it came, if that had the lower training loss.
  bool keeps_better = false;

  /// The pilot runs by which `epochs` and the next two were chosen, or an RBM's `weight_decay`.
  int64_t pilots = 0;

  /// A classifier's logits are multiplied by this at the end.
  double confidence = 1;

  /// Whether a regressor is set to ridge regression, which did better than its training.
  bool linear = false;
};

/// Calls `visit(name, field)` for each field of `plan`, which may be `const`.
template <typename AnyPlan, typename Visit> void for_each_field(AnyPlan& plan, const Visit& visit) {
  visit("stage", plan.stage);
  visit("rows", plan.rows);
  visit("mended_columns", plan.mended_columns);
  visit("optimizer", plan.optimizer);
  visit("epochs", plan.epochs);
  visit("steps", plan.steps);
  visit("batch_size", plan.batch_size);
  visit("lr", plan.lr);
  visit("final_lr_share", plan.final_lr_share);
  visit("momentum", plan.momentum);
  visit("weight_decay", plan.weight_decay);
  visit("retraction", plan.retraction);
  visit("dropout", plan.dropout);
  visit("input_dropout", plan.input_dropout);
  visit("input_noise", plan.input_noise);
  visit("from_eigenvectors", plan.from_eigenvectors);
  visit("layer_rates", plan.layer_rates);
  visit("unit_size", plan.unit_size);
  visit("centring", plan.centring);
  visit("keeps_variance", plan.keeps_variance);
  visit("keeps_better", plan.keeps_better);
  visit("pilots", plan.pilots);
  visit("confidence", plan.confidence);
  visit("linear", plan.linear);
}

/// "SGD", "Adam", "L-BFGS" or "Muon".
std::string name_of(OptimizerKind optimizer);

/// Prints the plan on one line, without the fields that are as in `Plan()`.
std::ostream& operator<<(std::ostream& stream, const Plan& plan);

} // namespace liestack
