#include "liestack/train/evaluate.h"

#include "nn/checks.h"
#include "train/supervision.h"

#include <span>

namespace liestack {
namespace {

torch::Tensor checked(const torch::Tensor& rows) {
  detail::check_range("the first layer", rows, -HUGE_VAL, HUGE_VAL);
  return rows;
}

double mean_score(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& targets) {
  const auto rows = detail::Rows::for_layer(inputs, stack->layers().front());
  const detail::Supervision supervision(stack, rows, targets);
  if (stack->kind() == StackKind::Regressor) {
    static_cast<void>(supervision.survey(detail::Selection(rows.size())));
  }
  const auto scores = [&](int64_t begin, int64_t end) {
    const torch::Tensor raw = checked(rows.slice(begin, end));
    torch::Tensor x = raw;
    for (const Dense& layer : std::span(stack->layers()).first(stack->layers().size() - 1)) {
      x = layer->forward(x);
    }
    return supervision.scores(stack->layers().back()->preactivation(x),
                              supervision.targets(torch::arange(begin, end), raw));
  };
  return detail::join_pieces(rows.size(), rows.piece_rows(), scores).mean().item<double>();
}

} // namespace

torch::Tensor map_rows(const torch::Tensor& inputs,
                       const std::function<torch::Tensor(const torch::Tensor&)>& map) {
  constexpr int64_t kRows = 1024;
  return detail::join_pieces(inputs.size(0), kRows, [&](int64_t begin, int64_t end) {
    return map(inputs.slice(0, begin, end));
  });
}

torch::Tensor predict(const Stack& stack, const torch::Tensor& inputs) {
  return detail::Rows::for_layer(inputs, stack->layers().front()).all([&](const torch::Tensor& x) {
    return stack->forward(checked(x));
  });
}

double accuracy(const Stack& classifier, const torch::Tensor& inputs, const torch::Tensor& labels) {
  TORCH_CHECK(classifier->kind() == StackKind::Classifier, "accuracy needs a classifier");
  return mean_score(classifier, inputs, labels);
}

double squared_error(const Stack& autoencoder, const torch::Tensor& inputs) {
  TORCH_CHECK(autoencoder->kind() == StackKind::Autoencoder,
              "squared_error without targets needs an autoencoder");
  return mean_score(autoencoder, inputs, {});
}

double squared_error(const Stack& regressor, const torch::Tensor& inputs,
                     const torch::Tensor& targets) {
  TORCH_CHECK(regressor->kind() == StackKind::Regressor,
              "squared_error with targets needs a regressor");
  return mean_score(regressor, inputs, targets);
}

} // namespace liestack
