#include "train/loss/problem.h"

#include "nn/dense_math.h"
#include "nn/lipschitz/margin.h"
#include "nn/lipschitz/radius.h"
#include "train/plan/rates.h"
#include "train/resume/snapshot.h"

#include <cmath>

namespace liestack::detail {
namespace {

at::Tensor augmented(const Augment& augment, const at::Tensor& rows, const Noise& noise) {
  if (!augment) {
    return rows;
  }
  // A copy, since an autoencoder's targets are these very rows.
  const at::Tensor changed = augment(rows.clone(), noise.fork(-2));
  TORCH_CHECK(changed.sizes() == rows.sizes(), "augment must return the shape that it is given, ",
              rows.sizes(), ", got ", changed.sizes());
  // Elsewhere the check would wait for the device, and the loss shows it later.
  TORCH_CHECK(!changed.is_cpu() || std::isfinite(changed.sum(at::kDouble).item<double>()),
              "augment returned NaN or Inf");
  return changed.to(rows.options());
}

at::Tensor loss_of_each_row(const Problem& problem, const at::Tensor& output,
                            const at::Tensor& targets) {
  const FineTuneOptions& options = problem.options;
  const at::Tensor each = problem.supervision.losses(
      options.radius() > 0 ? radius_logits(rows_with_gains(*problem.layers.back()),
                                           stretch_apart_from_weights(problem.stack), output,
                                           targets, options.radius(), options.radius_softness())
                           : output,
      targets, options.label_smoothing());
  const double decay = options.head_decay();
  return decay > 0 ? each + problem.layers.back()->weight.square().sum() * (decay / 2) : each;
}

at::Tensor loss_of_batch(const Problem& problem, const Plan& plan, const at::Tensor& indices,
                         const Noise& noise) {
  const at::Tensor given = problem.rows.batch(indices);
  const at::Tensor targets = problem.supervision.targets(indices, given);
  const double margin = problem.options.margin();
  const at::Tensor x =
      augmented(problem.options.augment(), given, noise).detach().requires_grad_(margin > 0);
  const at::Tensor output = walk(problem.layers, x, [&](const Dense& layer, at::Tensor features) {
    const bool is_first = &layer == &problem.first();
    if (is_first && plan.input_noise > 0) {
      features =
          features.addcmul(noise.fork(-1).normal_like(features), problem.spreads, plan.input_noise);
    }
    // A layer that inverts an activation would turn a dropped unit into a saturated one.
    const double rate = is_first ? plan.input_dropout : plan.dropout;
    return rate > 0 && layer->input_activation == Activation::Identity
               ? features *
                     noise.fork(&layer - problem.layers.data()).dropout_mask_like(features, rate)
               : features;
  });
  return loss_of_each_row(problem, margin > 0 ? with_margin(output, x, targets, margin) : output,
                          targets)
      .mean();
}

// `of_each` takes the problem, outputs and targets, and gives the rows' values in its last
// dimension.
template <typename OfEachRow> PieceLoss weighted_mean(const Problem& problem, OfEachRow of_each) {
  return [&problem, of_each](const at::Tensor& indices, const at::Tensor& shares) {
    const at::Tensor x = problem.rows.batch(indices);
    const at::Tensor output =
        walk(problem.layers, x, [](const Dense&, const at::Tensor& same) { return same; });
    const at::Tensor each = of_each(problem, output, problem.supervision.targets(indices, x));
    const at::Tensor exact = shares.to(at::kDouble);
    return each.to(at::kDouble).matmul(exact) / exact.sum();
  };
}

// The accuracy or the squared error of the held-out rows.
double validation_score(const Problem& problem) {
  const PieceLoss scores = weighted_mean(problem, [](const Problem& its, const auto&... rows) {
    return its.supervision.even_scores(rows...);
  });
  const auto mean = sum_over_pieces(problem.rows, problem.parts.held, scores).item<double>();
  // Without the sum's rounding, so that equal accuracies tie.
  return problem.is(StackKind::Classifier) ? std::round(mean * 1e12) / 1e12 : mean;
}

} // namespace

Problem::Problem(const Stack& stack, const at::Tensor& inputs, const at::Tensor& targets,
                 FineTuneOptions chosen, bool only_head)
    : stack(stack), options(std::move(chosen)), only_head(only_head),
      layers(std::span(stack->layers()).last(only_head ? 1 : stack->layers().size())),
      rows(Rows::for_layer(inputs, first()).on_device(options.train().memory_budget())),
      supervision(stack, rows, targets, options.train().row_weights()) {
  const TrainOptions& train = options.train();
  Selection all(rows.size(), train.row_weights());
  if (train.automatic() || options.validation_split() > 0) {
    keys = keys_of(rows, all);
    pair_keys = keys.defined() && supervision.rows() != nullptr
                    ? (keys * 3) + keys_of(*supervision.rows(), all)
                    : keys;
    if (keys.defined() && are_observations(all, keys, pair_keys, is(StackKind::Classifier))) {
      keys = pair_keys = at::Tensor();
    }
    labels = is(StackKind::Classifier) ? supervision.source().cpu() : at::Tensor();
  }
  if (train.automatic() && !train.epochs()) {
    all = distinct(all, pair_keys);
  }
  parts = split(all, keys, labels, options.validation_split(), Noise(train.seed()));
  of_inputs = survey_inputs(rows, all, first(), train.automatic());
  if (is(StackKind::Regressor)) {
    of_targets = supervision.survey(all, train.automatic());
  }
  // Units that saturate learn an outlier like any other value. Others would be ruled by it.
  if (is(StackKind::Autoencoder) || !is_bounded(first()->activation)) {
    rows = of_inputs.mended;
  }
}

Rows Problem::encoded(const Rows& inputs) const {
  return inputs.mapped([this](const auto& x) { return stack->encode(x); }, layers.back()->inputs());
}

NamedTensors Problem::model() const {
  NamedTensors tensors = tensors_of(*stack);
  tensors[c10::str(kTrainingPrefix, "input_spreads")] = spreads;
  for (size_t i = 0; i < centring.means().size(); ++i) {
    if (centring.means()[i].defined()) {
      tensors[c10::str(kTrainingPrefix, i, ".input_mean")] = centring.means()[i];
    }
  }
  return tensors;
}

at::Tensor Problem::loss_of(const Selection& selected, std::vector<double> factors) const {
  const auto under_factors = [&](const Problem& problem, const at::Tensor& output,
                                 const at::Tensor& targets) {
    std::vector<at::Tensor> losses(factors.size());
    std::ranges::transform(factors, losses.begin(), [&](double factor) {
      return loss_of_each_row(problem, factor * output, targets);
    });
    return at::stack(losses);
  };
  return sum_over_pieces(rows, selected, weighted_mean(*this, under_factors));
}

Stage Problem::stage(const Plan& plan, const Selection& training) const {
  Stage stage{0, plan, parameter_sets(stack, layers, plan), rows, training, nullptr};
  if (plan.optimizer == OptimizerKind::LBFGS) {
    stage.take_step = by_lbfgs(
        rows, training, [this] { return weighted_mean(*this, loss_of_each_row); },
        plan.weight_decay);
  } else {
    stage.take_step = by_gradient(std::bind_front(loss_of_batch, std::cref(*this), plan),
                                  [this, centres = plan.centring](const auto& step) {
                                    centres ? centring.around(step) : step();
                                  });
  }
  if (parts.held.size() > 0) {
    stage.validate = [this] { return validation_score(*this); };
    stage.better = is(StackKind::Classifier) ? 1 : -1;
  }
  if (plan.confidence != 1) {
    stage.conclude = [head = layers.back(), factor = plan.confidence] {
      head->gain.detach().mul_(factor);
      head->bias.detach().mul_(factor);
    };
  }
  stage.training_loss = [this, training] { return loss_of(training).item<double>(); };
  return stage;
}

} // namespace liestack::detail
