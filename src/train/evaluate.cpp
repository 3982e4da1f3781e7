#include "liestack/train/evaluate.h"

#include "train/data.h"

#include <torch/utils.h>

namespace liestack {

torch::Tensor map_rows(const torch::Tensor& inputs,
                       const std::function<torch::Tensor(const torch::Tensor&)>& map) {
  constexpr int64_t kRows = 1024;
  const torch::NoGradGuard no_grad;
  torch::Tensor outputs;
  int64_t begin = 0;
  for (const torch::Tensor& rows : inputs.split(kRows)) {
    const torch::Tensor mapped = map(rows);
    if (!outputs.defined()) {
      std::vector<int64_t> sizes = mapped.sizes().vec();
      sizes.at(0) = inputs.size(0);
      outputs = mapped.new_empty(sizes);
    }
    outputs.narrow(0, begin, rows.size(0)).copy_(mapped);
    begin += rows.size(0);
  }
  return outputs;
}

double accuracy(const Stack& classifier, const torch::Tensor& inputs, const torch::Tensor& labels) {
  TORCH_CHECK(classifier->kind() == StackKind::Classifier, "accuracy needs a classifier");
  const torch::Tensor rows = detail::checked_inputs(inputs, classifier->layers().front());
  const torch::Tensor classes =
      detail::checked_labels(labels, rows.size(0), classifier->layers().back());
  const torch::Tensor guesses =
      map_rows(rows, [&](const torch::Tensor& x) { return classifier->forward(x).argmax(1); });
  return guesses.eq(classes).sum().item<double>() / static_cast<double>(rows.size(0));
}

double squared_error(const Stack& autoencoder, const torch::Tensor& inputs) {
  TORCH_CHECK(autoencoder->kind() == StackKind::Autoencoder, "squared_error needs an autoencoder");
  const auto error = [&](const torch::Tensor& x) {
    return (autoencoder->forward(x) - x).square().sum(1);
  };
  return map_rows(detail::checked_inputs(inputs, autoencoder->layers().front()), error)
      .mean(torch::kDouble)
      .item<double>();
}

} // namespace liestack
