#include "liestack/train/pretrain.h"

#include "liestack/nn/stack.h"
#include "liestack/stiefel/low_rank.h"
#include "liestack/stiefel/tag.h"
#include "nn/checks.h"
#include "nn/dense_math.h"
#include "nn/rbm/closed_form_sgd.h"
#include "nn/rbm/gradients.h"
#include "nn/robust_pca.h"
#include "stiefel/tag/tag_storage.h"
#include "train/data/columns.h"
#include "train/data/copies.h"
#include "train/loop/run.h"
#include "train/plan/likelihood.h"
#include "train/plan/schedule.h"

namespace liestack {
namespace {

using detail::PieceFunction;
using detail::Rows;
using detail::Selection;
using detail::StepContext;

bool is_frozen(const AnyLayer& layer) {
  return std::ranges::none_of(layer.module().parameters(), &torch::Tensor::requires_grad);
}

// Null for a class derived from the RBM, and for one with a tagged or frozen parameter.
RBMImpl* as_plain_rbm(const AnyLayer& layer) {
  torch::nn::Module& module = layer.module();
  const auto is_plain = [](const torch::Tensor& parameter) {
    return parameter.requires_grad() && !detail::constraint_of(parameter);
  };
  return typeid(module) == typeid(RBMImpl) && std::ranges::all_of(module.parameters(), is_plain)
             ? module.as<RBM>()
             : nullptr;
}

bool aims_at_likelihood(const AnyLayer& layer) {
  const RBMImpl* rbm = as_plain_rbm(layer);
  return rbm != nullptr && detail::has_plan_for_likelihood(*rbm);
}

template <typename Work> void as_layer(size_t number, const Work& work) {
  try {
    work();
  } catch (const c10::Error& error) {
    TORCH_CHECK(false, "layer ", number, ": ", error.msg());
  }
}

// Tried on a row of zeros, so that no layer has changed when a later one refuses the options.
void check_can_take(const AnyLayer& layer, const Dense& encoder, const TrainOptions& options) {
  const detail::TrustedValues only_a_trial;
  const torch::Tensor row = encoder->weight.new_zeros({1, encoder->inputs()});
  const OptimizerKind asked = options.optimizer().value_or(OptimizerKind::SGD);
  const bool needs_own_rate = options.optimizer() && asked != OptimizerKind::LBFGS && !options.lr();
  detail::plan_schedule("", {.optimizer = needs_own_rate ? layer->schedule(row).optimizer : asked},
                        options, 1);
  const at::AutoGradMode enable_grad(true);
  TORCH_CHECK(
      asked != OptimizerKind::LBFGS || layer->true_objective([&](const PieceFunction& of) {
        return of(row, row.new_ones({1})).detach();
      }),
      layer.module().name(),
      " learns by a rule that descends no objective, so L-BFGS cannot train it: pretrain it "
      "in a call of its own, by SGD or Adam");
}

/// The stage of one layer.
struct Pretraining {
  [[nodiscard]] Plan plan(const TrainOptions& options, const torch::Tensor& sample) const {
    if (options.automatic() && aims_at_likelihood(layer)) {
      Plan plan = detail::plan_for_likelihood(
          c10::str("layer ", number), *as_plain_rbm(layer), is_untrained, options,
          {codes, selection, sample},
          [this](const Plan& trial, const Selection& rows) { return stage(trial, rows, true); });
      plan.mended_columns = mended_columns;
      return plan;
    }
    auto* lie = layer.module().as<LieAutoencoder>();
    const bool starts_near = options.automatic() && is_untrained && lie != nullptr &&
                             lie->options.centred() &&
                             lie->options.hidden() < lie->options.inputs();
    // After that start, all that is left is to give the rows outside its sample their say.
    const Schedule schedule =
        starts_near
            ? Schedule{.batch_size = std::max<int64_t>(512, selection.size() / 16), .epochs = 1}
            : layer->schedule(sample);
    Plan plan =
        detail::plan_schedule(c10::str("layer ", number), schedule, options, selection.size());
    plan.mended_columns = mended_columns;
    plan.from_eigenvectors = starts_near && plan.steps > 0;
    if (plan.from_eigenvectors) {
      const torch::Tensor some =
          Selection(sample.size(0))
              .sample(std::max<int64_t>(
                  1024, std::min(32 * lie->options.inputs(), 128 * lie->options.hidden())));
      plan.lr = options.lr().value_or(
          detail::start_from_eigenvectors(*lie, sample.index_select(0, some.to(sample.device()))));
    }
    return plan;
  }

  [[nodiscard]] detail::Stage stage(const Plan& plan, const Selection& rows, bool is_alone) const {
    std::vector<torch::Tensor> parameters = layer.module().parameters();
    if (const auto* rbm = layer.module().as<RBM>(); rbm != nullptr && plan.keeps_variance) {
      std::erase_if(parameters, [&](const auto& each) { return each.is_same(rbm->log_variance); });
    }
    return {number, plan, {{parameters}}, codes, rows, way_to_step(plan, is_alone)};
  }

  [[nodiscard]] detail::TakeStep way_to_step(const Plan& plan, bool is_alone) const {
    const auto on_rows = [this](const PieceFunction& function) -> detail::PieceLoss {
      return [this, function](const auto& indices, const auto& shares) {
        return function(codes.batch(indices), shares);
      };
    };
    if (plan.optimizer == OptimizerKind::LBFGS) {
      const auto sum = [on_rows, this](const PieceFunction& function) {
        return detail::sum_over_pieces(codes, selection, on_rows(function)).to(codes.options());
      };
      return detail::by_lbfgs(
          codes, selection, [on_rows, sum, this] { return on_rows(layer->true_objective(sum)); },
          plan.weight_decay);
    }
    const bool may_bypass_autograd = plan.optimizer == OptimizerKind::SGD && is_alone;
    if (RBMImpl* rbm = as_plain_rbm(layer)) {
      const bool is_sgd = plan.optimizer == OptimizerKind::SGD;
      const detail::StepTerms terms{.centres = plan.centring,
                                    .learns_variance = !plan.keeps_variance,
                                    .has_one_rate = is_sgd,
                                    .weight_decay = is_sgd ? plan.weight_decay : 0};
      const auto rule = [rbm, terms, this](const torch::Tensor& indices, const Noise& noise) {
        return detail::rule_of(*rbm, codes.batch(indices), noise, terms);
      };
      if (!may_bypass_autograd) {
        return detail::by_gradient([rule](const auto&... step) { return rule(step...).as_loss(); });
      }
      return [rule](const StepContext& step) {
        const detail::ClosedForm gradients = rule(step.indices, step.noise);
        step.record(gradients.value, 1);
        step_by_closed_form(step.optimizer.get(), step.lr, gradients);
      };
    }
    if (may_bypass_autograd && suits_low_rank_steps(plan)) {
      return [this, weight = layer.module().parameters().front()](const StepContext& step) {
        const ResidualGradient gradient =
            layer->residual_gradient(codes.batch(step.indices)).value_or(ResidualGradient());
        step.record(gradient.loss, 1);
        low_rank_step(weight, gradient.codes, gradient.residuals, step.lr, step.number);
      };
    }
    return detail::by_gradient([this](const torch::Tensor& indices, const Noise& noise) {
      return layer->objective(codes.batch(indices), noise);
    });
  }

  // Half-precision weights need the optimizer's master copy.
  [[nodiscard]] bool suits_low_rank_steps(const Plan& plan) const {
    const std::vector<torch::Tensor> parameters = layer.module().parameters();
    const torch::Tensor& weight = parameters.front();
    return plan.retraction == Retraction::Geodesic && plan.momentum == 0 &&
           parameters.size() == 1 && is_tagged_orthonormal(weight) && weight.element_size() >= 4 &&
           std::min(plan.batch_size, plan.rows) <= weight.size(0) / 4 &&
           weight.size(0) <= weight.size(1) &&
           layer->residual_gradient(codes.batch(selection.sample(1)));
  }

  const AnyLayer& layer;
  int64_t number;
  const Rows& codes;
  const Selection& selection;
  int64_t mended_columns;
  bool is_untrained = layer->is_untrained();
};

} // namespace

History pretrain(const std::vector<AnyLayer>& layers, const torch::Tensor& inputs,
                 const TrainOptions& options) {
  // The layers' rules work in place, in one type.
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  // Stacking the layers checks their widths before any is trained.
  const std::vector<Dense> encoders = make_encoder(layers)->layers();
  Rows codes = Rows::for_layer(inputs, encoders.front()).on_device(options.memory_budget());
  Selection selection(codes.size(), options.row_weights());
  // To a model of the data, a row that recurs is more evidence.
  if (options.automatic() && !options.epochs() && !aims_at_likelihood(layers.front())) {
    selection = distinct(selection, keys_of(codes, selection));
  }
  const detail::ColumnSurvey survey =
      survey_inputs(codes, selection, encoders.front(), options.automatic());
  codes = survey.mended;

  detail::NamedTensors model;
  detail::Identity identity{{}, {inputs}, {}};
  std::string printed;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!is_frozen(layers[i])) {
      as_layer(i + 1, [&] { check_can_take(layers[i], encoders[i], options); });
    }
    printed += c10::str(layers[i].module());
    detail::NamedTensors tensors = detail::tensors_of(layers[i].module(), c10::str(i, "."));
    model.insert(tensors.begin(), tensors.end());
    if (!layers[i]->is_untrained()) {
      identity.trained.merge(tensors);
    }
  }
  identity.description.add("layers", printed);
  detail::Run run(options, std::move(model), std::move(identity), [&](const detail::RunState&) {
    if (!is_frozen(layers.front())) {
      as_layer(1, [&] { layers.front()->fit_scaling(survey.columns); });
    }
  });

  const bool is_alone = detail::Replicas(options.backend(), at::kCPU).alone();
  size_t reached = 0;
  for (; reached < layers.size() && !run.history().stopped; ++reached) {
    const AnyLayer& layer = layers[reached];
    if (reached > 0) {
      const Dense below = layers[reached - 1]->encoder();
      const auto encode = [below](const torch::Tensor& rows) {
        return detail::training_forward(*below, rows);
      };
      codes = codes.mapped(encode, below->outputs()).kept(options.memory_budget(), selection);
    }
    if (is_frozen(layer)) {
      continue;
    }
    const Pretraining one{layer, static_cast<int64_t>(reached) + 1, codes, selection,
                          reached == 0 ? survey.mended_columns : 0};
    const torch::Tensor sample = codes.sample(selection);
    as_layer(reached + 1, [&] { layer->prepare(sample); });
    run.carry_out(
        one.number, [&](const TrainOptions& chosen) { return one.plan(chosen, sample); },
        [&](const Plan& plan) { return one.stage(plan, selection, is_alone); });
    layer->calibrate(sample);
  }
  // Only now, since after an error the layers may have gone back to their start.
  for (const AnyLayer& layer : std::span(layers).first(reached)) {
    layer->untrained = layer->untrained && is_frozen(layer);
  }
  return run.history();
}

} // namespace liestack
