#pragma once

#include "liestack/train/fine_tune.h"
#include "nn/centring.h"
#include "support/named_tensors.h"
#include "train/data/copies.h"
#include "train/loop/stage.h"
#include "train/loss/supervision.h"

#include <span>

namespace liestack::detail {

/// A stack, its data, and what backpropagation minimises on them.
struct Problem {
  /// It checks all the data, and changes nothing of the stack.
  Problem(const Stack& stack, const at::Tensor& inputs, const at::Tensor& targets,
          FineTuneOptions chosen, bool only_head);

  [[nodiscard]] bool is(StackKind kind) const { return stack->kind() == kind; }
  [[nodiscard]] const Dense& first() const { return stack->layers().front(); }

  /// What the head gets for the stack's `inputs`.
  [[nodiscard]] Rows encoded(const Rows& inputs) const;

  /// The stack's tensors, with those that its training keeps beside it.
  [[nodiscard]] NamedTensors model() const;

  /// The loss of the `selected` rows without noise, augmentation or a margin. There is one for each
  /// of the `factors` on the outputs.
  [[nodiscard]] at::Tensor loss_of(const Selection& selected,
                                   std::vector<double> factors = {1}) const;

  /// What the loop needs to carry `plan` out on the `training` rows.
  [[nodiscard]] Stage stage(const Plan& plan, const Selection& training) const;

  Stack stack;
  FineTuneOptions options;
  bool only_head;

  /// The layers that train, and what the first of them takes.
  std::span<const Dense> layers;
  Rows rows;
  Supervision supervision;

  /// Of the stack's inputs, whose mended rows serve all summaries, and of a regressor's targets.
  ColumnSurvey of_inputs{{}, rows}, of_targets{{}, rows};

  /// As in copies.h: for the inputs, and for inputs and targets together.
  at::Tensor keys, pair_keys, labels;
  Split parts{Selection(0), Selection(0)};

  Centring centring{stack};

  /// Of the first layer's features: the unit of the plan's input noise.
  at::Tensor spreads = first()->weight.new_zeros({first()->weight.size(1)});
};

} // namespace liestack::detail
