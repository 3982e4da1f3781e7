#include "liestack/train/fine_tune.h"

#include "liestack/train/evaluate.h"
#include "nn/checks.h"
#include "nn/dense_math.h"
#include "nn/initialize.h"
#include "train/data.h"
#include "train/fit.h"
#include "train/margin.h"

#include <span>

namespace liestack {
namespace {

// Gains and biases are of order 1, the entries of an orthonormal weight of order 1 / √inputs.
constexpr double kGainLrFactor = 5;

constexpr Schedule kFineTuning{
    .optimizer = OptimizerKind::AdamW, .lr = 2e-3, .batch_size = 256, .epochs = 15};
constexpr Schedule kHeadTraining{
    .optimizer = OptimizerKind::AdamW, .lr = 1e-2, .batch_size = 256, .epochs = 5};

/// Layers to train by backpropagation, from `inputs` towards `targets`.
struct Supervision {
  std::string stage;
  Schedule schedule;
  std::span<const Dense> layers;
  torch::Tensor inputs, targets;

  /// The caller's data, of which those are made: the inputs, then any labels.
  std::vector<torch::Tensor> data;

  /// The mean loss, given the last layer's pre-activation.
  std::function<torch::Tensor(const torch::Tensor& output, const torch::Tensor& target)> loss;

  /// The score of the rows at `indices`.
  std::function<double(const torch::Tensor& indices)> score;

  double margin = 0;
};

void check_options(const FineTuneOptions& options) {
  for (const auto& [name, share] : {std::pair("dropout", options.dropout()),
                                    std::pair("input_dropout", options.input_dropout()),
                                    std::pair("label_smoothing", options.label_smoothing()),
                                    std::pair("validation_split", options.validation_split())}) {
    TORCH_CHECK(share >= 0 && share < 1, name, " must lie in [0, 1), got ", share);
  }
  TORCH_CHECK(options.margin() >= 0 && std::isfinite(options.margin()),
              "margin must be finite and not negative, got ", options.margin());
}

// The indices of the rows to train on, and of those held out.
std::pair<torch::Tensor, torch::Tensor> split_rows(const torch::Tensor& inputs,
                                                   const FineTuneOptions& options) {
  const int64_t rows = inputs.size(0);
  const double share = options.validation_split();
  const int64_t held = std::llround(share * static_cast<double>(rows));
  TORCH_CHECK(share == 0 || (held > 0 && held < rows), "validation_split ", share, " of ", rows,
              " rows leaves none to ", held == 0 ? "validate" : "train", " on");
  const torch::Tensor order = Noise(options.train().seed()).permutation(rows).to(inputs.device());
  return {order.slice(0, held), order.slice(0, 0, held)};
}

std::vector<detail::ParameterSet> parameter_sets(std::span<const Dense> layers) {
  std::vector<detail::ParameterSet> sets{{{}, 1}, {{}, kGainLrFactor}};
  for (const Dense& layer : layers) {
    for (const torch::Tensor& parameter : layer->parameters()) {
      sets[layer->gain.defined() && parameter.dim() == 1 ? 1 : 0].parameters.push_back(parameter);
    }
  }
  return sets;
}

torch::Tensor output_with_dropout(const Stack& stack, std::span<const Dense> layers,
                                  torch::Tensor x, const FineTuneOptions& options,
                                  const Noise& noise) {
  for (int64_t i = 0; const Dense& layer : layers) {
    const bool first = layer.get() == stack->layers().front().get();
    const double rate = first ? options.input_dropout() : options.dropout();
    // A layer that inverts an activation would turn a dropped unit into a saturated one.
    if (rate > 0 && layer->input_activation == Activation::Identity) {
      x = x * noise.fork(i).dropout_mask_like(x, rate);
    }
    x = ++i == std::ssize(layers) ? detail::training_preactivation(*layer, x)
                                  : detail::training_forward(*layer, x);
  }
  return x;
}

// A sum over a batch overflows float16.
torch::Tensor widened(const torch::Tensor& tensor) {
  return tensor.scalar_type() == torch::kHalf ? tensor.to(torch::kFloat) : tensor;
}

bool is_new_head(const Dense& head) {
  return head->centre.defined() && head->gain.defined() && !detail::is_set(head->centre) &&
         !detail::is_set(head->bias);
}

// Centres a new head on its codes, and scales its logits to about unit spread.
void calibrate_head(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& indices) {
  constexpr int64_t kSample = 10000;
  const Dense& head = stack->layers().back();
  const torch::Tensor codes =
      map_rows(indices.slice(0, 0, kSample), [&](const torch::Tensor& some) {
        return stack->encode(inputs.index_select(0, some));
      });
  const auto spread = codes.var(0, /*unbiased=*/false).mean().sqrt().item<double>();
  head->centre.copy_(codes.mean(0));
  head->gain.detach().fill_(spread > 0 ? 1 / spread : 1);
}

// `stack` as it will print once the layers that train freely have lost their tags.
std::string printed_in_training(const Stack& stack, size_t freed_layers) {
  const Stack copy(StackOptions(stack->layers(), stack->kind()));
  for (const Dense& layer : std::span(copy->layers()).last(freed_layers)) {
    untag_orthonormal(layer->weight);
  }
  return c10::str(*copy);
}

RunDescription describe(const Stack& stack, const Supervision& job,
                        const FineTuneOptions& options) {
  return RunDescription()
      .add("layers", options.keep_orthonormal() ? c10::str(*stack)
                                                : printed_in_training(stack, job.layers.size()))
      .add("trained layers", std::ssize(job.layers))
      .add("dropout", options.dropout())
      .add("input_dropout", options.input_dropout())
      .add("label_smoothing", options.label_smoothing())
      .add("margin", job.margin)
      .add("validation_split", options.validation_split());
}

History backpropagate(const Stack& stack, const Supervision& job, const FineTuneOptions& options) {
  const auto split = split_rows(job.inputs, options);
  const auto loss = [&](const torch::Tensor& batch, const Noise& noise) {
    const torch::Tensor indices = split.first.index_select(0, batch);
    const torch::Tensor x = job.inputs.index_select(0, indices).requires_grad_(job.margin > 0);
    const torch::Tensor target = job.targets.index_select(0, indices);
    const torch::Tensor output = output_with_dropout(stack, job.layers, x, options, noise);
    const torch::Tensor shifted =
        job.margin > 0 ? detail::with_margin(output, x, target, job.margin) : output;
    return job.loss(widened(shifted), widened(target));
  };
  detail::Task task{.stage = job.stage,
                    .sets = parameter_sets(job.layers),
                    .schedule = job.schedule,
                    .rows = split.first.size(0),
                    .loss = loss};
  if (split.second.size(0) > 0) {
    task.validate = [&] { return job.score(split.second); };
  }
  const Dense& head = stack->layers().back();
  const bool new_head = stack->kind() == StackKind::Classifier && is_new_head(head);
  const auto prepare = [&] {
    if (new_head) {
      calibrate_head(stack, job.data.front(), split.first);
    }
    if (!options.keep_orthonormal()) {
      for (const Dense& layer : job.layers) {
        untag_orthonormal(layer->weight);
      }
    }
  };
  detail::Fit fit(options.train(), detail::tensors_of(*stack),
                  {describe(stack, job, options), job.data,
                   new_head ? std::vector{head->weight} : std::vector<torch::Tensor>()},
                  prepare);
  fit.run(task);
  return fit.history();
}

Supervision classification(const Stack& stack, const torch::Tensor& inputs,
                           const torch::Tensor& labels, const FineTuneOptions& options) {
  TORCH_CHECK(stack->kind() == StackKind::Classifier,
              "training on labels needs a stack from make_classifier");
  check_options(options);
  const torch::Tensor rows = detail::checked_inputs(inputs, stack->layers().front());
  const torch::Tensor classes =
      detail::checked_labels(labels, rows.size(0), stack->layers().back());
  return {"fine-tuning",
          kFineTuning,
          stack->layers(),
          rows,
          classes,
          {rows, classes},
          [smoothing = options.label_smoothing()](const auto& logits, const auto& target) {
            return torch::cross_entropy_loss(logits, target, {}, at::Reduction::Mean, -1,
                                             smoothing);
          },
          [=](const torch::Tensor& indices) {
            return accuracy(stack, rows.index_select(0, indices), classes.index_select(0, indices));
          },
          options.margin()};
}

} // namespace

History fine_tune(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& labels,
                  const FineTuneOptions& options) {
  return backpropagate(stack, classification(stack, inputs, labels, options), options);
}

History train_head(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& labels,
                   const FineTuneOptions& options) {
  Supervision job = classification(stack, inputs, labels, options);
  job.stage = "head";
  job.schedule = kHeadTraining;
  job.margin = 0;
  job.layers = job.layers.last(1);
  job.inputs = map_rows(job.inputs, [&](const torch::Tensor& rows) { return stack->encode(rows); });
  return backpropagate(stack, job, options);
}

History fine_tune(const Stack& stack, const torch::Tensor& inputs, const FineTuneOptions& options) {
  TORCH_CHECK(stack->kind() == StackKind::Autoencoder,
              "fine-tuning without labels needs a stack from make_autoencoder");
  check_options(options);
  const torch::Tensor rows = detail::checked_inputs(inputs, stack->layers().front());
  const Activation last = stack->layers().back()->activation;
  if (last == Activation::Sigmoid) {
    detail::check_range("an autoencoder that ends in a sigmoid", rows, 0, 1);
  }
  const auto loss = [last](const torch::Tensor& output, const torch::Tensor& target) {
    const torch::Tensor total =
        last == Activation::Sigmoid
            ? torch::binary_cross_entropy_with_logits(output, target, {}, {}, at::Reduction::Sum)
            : torch::mse_loss(activate(last, output), target, at::Reduction::Sum);
    return total / target.size(0);
  };
  const auto score = [&](const torch::Tensor& indices) {
    return squared_error(stack, rows.index_select(0, indices));
  };
  return backpropagate(
      stack, {"fine-tuning", kFineTuning, stack->layers(), rows, rows, {rows}, loss, score},
      options);
}

} // namespace liestack
