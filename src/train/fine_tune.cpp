#include "liestack/train/fine_tune.h"

#include "liestack/stiefel/tag.h"
#include "nn/checks.h"
#include "nn/lipschitz/radius.h"
#include "nn/new_stack.h"
#include "nn/scaling.h"
#include "train/loop/run.h"
#include "train/plan/fine_tuning.h"

namespace liestack {
namespace {

using detail::Problem;

void check_options(const Stack& stack, const FineTuneOptions& options) {
  for (const auto& [name, share] : {std::pair("dropout", options.dropout().value_or(0)),
                                    std::pair("input_dropout", options.input_dropout().value_or(0)),
                                    std::pair("label_smoothing", options.label_smoothing()),
                                    std::pair("validation_split", options.validation_split())}) {
    TORCH_CHECK(share >= 0 && share < 1, name, " must lie in [0, 1), got ", share);
  }
  for (const auto& [name, size] :
       {std::pair("margin", options.margin()), std::pair("head_decay", options.head_decay()),
        std::pair("input_noise", options.input_noise().value_or(0))}) {
    TORCH_CHECK(size >= 0 && std::isfinite(size), name, " must be finite and not negative, got ",
                size);
  }
  TORCH_CHECK(options.train().optimizer() != OptimizerKind::LBFGS ||
                  options.dropout().value_or(0) + options.input_dropout().value_or(0) +
                          options.input_noise().value_or(0) + options.margin() ==
                      0,
              "L-BFGS needs one fixed objective, so dropout, input_dropout, input_noise and margin "
              "must be 0");
  TORCH_CHECK(options.train().optimizer() != OptimizerKind::LBFGS || !options.augment(),
              "L-BFGS needs one fixed objective, so augment must be unset");
  TORCH_CHECK(stack->kind() != StackKind::Regressor ||
                  options.label_smoothing() + options.margin() == 0,
              "label_smoothing and margin are for classifiers: leave them at 0 for a regressor");
  if (options.radius() != 0) {
    detail::check_is_certifiable(stack, "radius");
    detail::check_radius(options.radius(), options.radius_softness());
    TORCH_CHECK(options.keep_orthonormal(),
                "radius needs the weights to stay orthonormal: remove keep_orthonormal(false)");
    TORCH_CHECK(options.margin() == 0, "radius takes the place of margin: set only one of them");
  }
  TORCH_CHECK(options.margin() == 0 || stack->layers().front()->categories == 0,
              "states have no distances, so margin must be 0 for categorical inputs");
  detail::check_schedule(options.train());
}

void untag_if_asked(std::span<const Dense> layers, const FineTuneOptions& options) {
  for (const Dense& layer : layers.first(options.keep_orthonormal() ? 0 : layers.size())) {
    untag_orthonormal(layer->weight);
  }
}

detail::Identity identity_of(const Problem& problem, const torch::Tensor& inputs) {
  const FineTuneOptions& options = problem.options;
  const auto if_used = [](double value) { return value > 0 ? std::optional(value) : std::nullopt; };
  const Stack as_trained(StackOptions(problem.stack->layers(), problem.stack->kind()));
  untag_if_asked(std::span(as_trained->layers()).last(problem.layers.size()), options);
  detail::Identity identity{{}, {inputs}, {}};
  identity.description.add("layers", c10::str(*as_trained))
      .add("trained layers", std::ssize(problem.layers))
      .add("dropout", options.dropout())
      .add("input_dropout", options.input_dropout())
      .add("input_noise", options.input_noise())
      .add("label_smoothing", options.label_smoothing())
      .add("margin", options.margin())
      .add("augment", options.augment() ? std::optional(true) : std::nullopt)
      .add("head_decay", if_used(options.head_decay()))
      .add("radius", if_used(options.radius()))
      .add("radius_softness", if_used(options.radius() > 0 ? options.radius_softness() : 0))
      .add("validation_split", options.validation_split());
  if (problem.supervision.source().defined()) {
    identity.data.push_back(problem.supervision.source());
  }
  for (size_t i = 0; i < problem.stack->layers().size(); ++i) {
    if (const Dense& layer = problem.stack->layers()[i]; !layer->is_untrained()) {
      identity.trained.merge(detail::tensors_of(*layer, c10::str(i, ".")));
    }
  }
  return identity;
}

void prepare(const Problem& problem, detail::RunState& state) {
  const Dense& last = problem.layers.back();
  detail::fit_open_scalings(problem.stack, problem.of_inputs.columns, problem.of_targets.columns);
  if (problem.is(StackKind::Autoencoder) && last->activation == Activation::Sigmoid &&
      detail::is_identity(last->output_scaling)) {
    detail::check_range("an autoencoder that ends in a sigmoid",
                        detail::ends_of(problem.of_inputs.columns, last->weight), 0, 1);
  }
  if (problem.options.train().automatic()) {
    state.before_training = detail::copy_of(state.model);
  }
  untag_if_asked(problem.layers, problem.options);
}

// Trains the whole stack by backpropagation, or only its head.
History train_stack(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& targets,
                    FineTuneOptions options, bool only_head) {
  check_options(stack, options);
  if (only_head) {
    options.augment(nullptr).input_noise(std::nullopt);
  }
  options.margin(only_head || stack->kind() != StackKind::Classifier ? 0 : options.margin());
  const TrainOptions& train = options.train();
  Problem problem(stack, inputs, targets, options, only_head);
  detail::Run run(train, problem.model(), identity_of(problem, inputs),
                  std::bind_front(prepare, std::cref(problem)));
  if (only_head) { // Only now, with the layers below as a checkpoint has them.
    problem.rows = problem.encoded(problem.rows)
                       .kept(train.memory_budget(),
                             detail::Selection(problem.rows.size(), train.row_weights()));
  }
  run.carry_out(0, std::bind_front(detail::plan_fine_tuning, std::cref(problem)),
                [&](const Plan& plan) { return problem.stage(plan, problem.parts.training); });
  for (const Dense& layer : problem.layers) {
    layer.ptr()->untrained = false;
  }
  return run.history();
}

void check_has_head(const Stack& stack) {
  TORCH_CHECK(stack->kind() == StackKind::Classifier || stack->kind() == StackKind::Regressor,
              "training on labels or targets needs a stack from make_classifier or make_regressor");
}

} // namespace

History fine_tune(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& targets,
                  const FineTuneOptions& options) {
  check_has_head(stack);
  return train_stack(stack, inputs, targets, options, /*only_head=*/false);
}

History train_head(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& targets,
                   const FineTuneOptions& options) {
  check_has_head(stack);
  return train_stack(stack, inputs, targets, options, /*only_head=*/true);
}

History fine_tune(const Stack& stack, const torch::Tensor& inputs, const FineTuneOptions& options) {
  TORCH_CHECK(stack->kind() == StackKind::Autoencoder,
              "fine-tuning without labels needs a stack from make_autoencoder");
  return train_stack(stack, inputs, {}, options, /*only_head=*/false);
}

} // namespace liestack
