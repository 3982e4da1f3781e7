#include "liestack/train/evaluate.h"

#include "backend/exact_scope.h"
#include "nn/checks.h"
#include "nn/dense_math.h"
#include "nn/sparse/sparse_product.h"
#include "train/loss/supervision.h"

namespace liestack {
namespace {

detail::OfRange first_preactivation(const DenseImpl& layer, const detail::Rows& rows) {
  constexpr int64_t kRowsThatRepayTheColumns = 32;
  if (rows.sparse() != nullptr && rows.size() >= kRowsThatRepayTheColumns &&
      rows.home() == layer.weight.device()) {
    if (detail::OfRange by_entries = sparse_preactivation(layer, *rows.sparse())) {
      return by_entries;
    }
  }
  return [&](int64_t begin, int64_t end) {
    const torch::Tensor x = rows.slice(begin, end);
    detail::check_range("the first layer", x, -HUGE_VAL, HUGE_VAL);
    return layer.preactivation(x);
  };
}

detail::OfRange last_preactivation(const Stack& stack, const detail::Rows& rows) {
  const std::vector<Dense>& layers = stack->layers();
  return [&layers, first = first_preactivation(*layers.front(), rows)](int64_t begin, int64_t end) {
    torch::Tensor x = first(begin, end);
    for (size_t i = 1; i < layers.size(); ++i) {
      x = layers[i]->preactivation(detail::output_of(*layers[i - 1], x));
    }
    return x;
  };
}

double mean_score(const Stack& stack, const torch::Tensor& inputs, const torch::Tensor& targets) {
  const detail::FullPrecision as_predict;
  const auto rows = detail::Rows::for_layer(inputs, stack->layers().front());
  detail::Supervision supervision(stack, rows, targets);
  if (stack->kind() == StackKind::Regressor) {
    supervision.survey(detail::Selection(rows.size()), /*mends=*/false);
  }
  const detail::OfRange outputs = last_preactivation(stack, rows);
  const auto scores = [&](int64_t begin, int64_t end) {
    const torch::Tensor raw = targets.defined() ? torch::Tensor() : rows.slice(begin, end);
    return supervision.scores(outputs(begin, end),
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
  const detail::FullPrecision as_certified;
  const auto rows = detail::Rows::for_layer(inputs, stack->layers().front());
  const detail::OfRange outputs = last_preactivation(stack, rows);
  return detail::join_pieces(rows.size(), rows.piece_rows(), [&](int64_t begin, int64_t end) {
    return detail::output_of(*stack->layers().back(), outputs(begin, end));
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
