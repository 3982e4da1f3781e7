#include "liestack/train/pretrain.h"

#include "liestack/nn/stack.h"
#include "liestack/stiefel/low_rank.h"
#include "liestack/stiefel/tag.h"
#include "nn/checks.h"
#include "nn/dense_math.h"
#include "nn/rbm_rules.h"
#include "stiefel/tag_storage.h"
#include "train/columns.h"
#include "train/fit.h"
#include "train/schedule.h"

#include <fmt/format.h>

namespace liestack {
namespace {

// A step of plain descent in O(mnb), where the layer allows it and that is the faster. It returns
// the loss, and otherwise an undefined tensor.
torch::Tensor descend(const AnyLayer& layer, const detail::Rows& rows, const torch::Tensor& indices,
                      double lr, int64_t step) {
  const std::vector<torch::Tensor> parameters = layer.module().parameters();
  const torch::Tensor& weight = parameters.front();
  // Half-precision weights need the optimizer's master copy.
  if (parameters.size() > 1 || !is_tagged_orthonormal(weight) || !weight.requires_grad() ||
      weight.element_size() < 4 || 4 * indices.size(0) > weight.size(0) ||
      weight.size(0) > weight.size(1)) {
    return {};
  }
  const auto gradient = layer->residual_gradient(rows.batch(indices));
  if (!gradient) {
    return {};
  }
  low_rank_step(weight, gradient->codes, gradient->residuals, lr, step);
  return gradient->loss;
}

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

template <typename Work> void as_layer(size_t number, const Work& work) {
  try {
    work();
  } catch (const c10::Error& error) {
    TORCH_CHECK(false, "layer ", number, ": ", error.msg());
  }
}

torch::Tensor row_of_zeros(const AnyLayer& layer) {
  const Dense encoder = layer->encoder();
  return encoder->weight.new_zeros({1, encoder->inputs()});
}

// Tried on a row of zeros, so that no layer has changed when a later one refuses the options.
void check_can_take(const AnyLayer& layer, const TrainOptions& options) {
  const detail::TrustedValues only_a_trial;
  const OptimizerKind asked = options.optimizer().value_or(OptimizerKind::SGD);
  const bool needs_own_rate = options.optimizer() && asked != OptimizerKind::LBFGS && !options.lr();
  detail::resolve(
      {.optimizer = needs_own_rate ? layer->schedule(row_of_zeros(layer)).optimizer : asked},
      options, 1);
  if (asked != OptimizerKind::LBFGS) {
    return;
  }
  const torch::Tensor row = row_of_zeros(layer);
  const SumOverPieces on_one_row = [&](const PieceFunction& of) {
    return of(row, row.new_ones({1})).detach();
  };
  const at::AutoGradMode enable_grad(true);
  TORCH_CHECK(
      layer->true_objective(on_one_row), layer.module().name(),
      " learns by a rule that descends no objective, so L-BFGS cannot train it: pretrain it "
      "in a call of its own, by SGD or Adam");
}

detail::PieceLoss on_rows(const detail::Rows& rows, const PieceFunction& function) {
  return [&rows, function](const torch::Tensor& indices, const torch::Tensor& shares) {
    return function(rows.batch(indices), shares);
  };
}

detail::Task pretraining_task(const AnyLayer& layer, int64_t number, const Schedule& schedule,
                              const detail::Rows& codes, const detail::Selection& selection) {
  const SumOverPieces sum = [&](const PieceFunction& function) {
    return detail::sum_over_pieces(codes, selection, on_rows(codes, function)).to(codes.options());
  };
  detail::Task task{
      .stage = fmt::format("layer {}", number),
      .layer = number,
      .sets = {{layer.module().parameters()}},
      .schedule = schedule,
      .rows = codes,
      .selection = selection,
      .loss = [&](const torch::Tensor& indices,
                  const Noise& noise) { return layer->objective(codes.batch(indices), noise); },
      .whole_loss = [&, sum] { return on_rows(codes, layer->true_objective(sum)); },
      .descend = [&](const torch::Tensor& indices, double lr,
                     int64_t step) { return descend(layer, codes, indices, lr, step); }};
  if (RBMImpl* rbm = as_plain_rbm(layer)) {
    task.closed_form = [rbm, &codes](const torch::Tensor& indices, const Noise& noise) {
      return detail::rule_of(*rbm, codes.batch(indices), noise);
    };
  }
  return task;
}

detail::Rows codes_of(const AnyLayer& layer, const detail::Rows& inputs) {
  const Dense encoder = layer->encoder();
  return inputs.mapped(
      [encoder](const torch::Tensor& rows) { return detail::training_forward(*encoder, rows); },
      encoder->outputs());
}

} // namespace

History pretrain(const std::vector<AnyLayer>& layers, const torch::Tensor& inputs,
                 const TrainOptions& options) {
  // The layers' rules work in place, in one type.
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  // Stacking the layers checks their widths before any is trained.
  const Dense first = make_encoder(layers)->layers().front();
  detail::Rows codes = detail::Rows::for_layer(inputs, first);
  const detail::Selection selection(codes.size(), options.row_weights());
  const int64_t budget = detail::memory_budget(options, codes.options().device(), selection.size());
  codes = codes.on_device(budget);
  const Columns columns = detail::survey_columns(codes, selection, "inputs", first->categories);
  detail::NamedTensors model;
  std::string printed;
  std::vector<torch::Tensor> drawn;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!is_frozen(layers[i])) {
      as_layer(i + 1, [&] { check_can_take(layers[i], options); });
    }
    printed += c10::str(layers[i].module());
    model.merge(detail::tensors_of(layers[i].module(), fmt::format("{}.", i)));
  }
  for (const auto& [name, tensor] : model) {
    if (tensor._version() == 0) { // Nothing has written to it.
      drawn.push_back(tensor);
    }
  }

  const auto fit_scaling = [&](const detail::RunState& state) {
    if (!state.began_in_version1 && !is_frozen(layers.front())) {
      as_layer(1, [&] { layers.front()->fit_scaling(columns); });
    }
  };
  detail::Fit fit(options, std::move(model),
                  {RunDescription().add("layers", printed), {inputs}, drawn}, fit_scaling);
  for (size_t i = 0; i < layers.size() && !fit.history().stopped; ++i) {
    const AnyLayer& layer = layers[i];
    if (i > 0) {
      codes = codes_of(layers[i - 1], codes).kept(budget, selection);
    }
    if (is_frozen(layer)) {
      continue;
    }
    const auto sample = [&] {
      return fit.began_in_version1() ? codes.sample(selection, INT64_MAX) : codes.sample(selection);
    };
    Schedule schedule;
    as_layer(i + 1, [&, rows = sample()] {
      layer->prepare(rows);
      schedule = layer->schedule(rows);
    });
    fit.run(pretraining_task(layer, static_cast<int64_t>(i) + 1, schedule, codes, selection));
    layer->calibrate(sample());
  }
  return fit.history();
}

} // namespace liestack
