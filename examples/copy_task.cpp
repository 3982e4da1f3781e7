// Usage: copy_task [delay [steps]]
//
// A network reads ten symbols, waits, and must repeat them on a cue. An orthogonal recurrent matrix
// neither shrinks nor stretches the state, so the memory and its gradient survive the wait. The
// same network, from the same start, is also trained unconstrained, and both at three rates.
#include <liestack/optim/adam.h>
#include <liestack/stiefel/tag.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/utils.h>

#include <iostream>

namespace {

constexpr int64_t kSymbols = 8; // 0 is the blank, and kSymbols + 1 the cue.
constexpr int64_t kLength = 10;
constexpr int64_t kHidden = 128;

struct RNN : torch::nn::Module {
  // The logits of the last kLength steps, for `input` of shape [time, batch].
  torch::Tensor forward(const torch::Tensor& input) {
    std::vector<torch::Tensor> states{torch::zeros({input.size(1), kHidden})};
    for (const torch::Tensor& symbol : embed(input).unbind()) {
      const torch::Tensor sum = torch::addmm(symbol, states.back(), recurrent);
      states.push_back(sum.sign() * (sum.abs() + threshold).relu()); // modReLU
    }
    return read(torch::stack(at::TensorList(states).slice(states.size() - kLength)));
  }

  torch::nn::Embedding embed = register_module(
      "embed",
      torch::nn::Embedding(torch::nn::EmbeddingOptions(kSymbols + 2, kHidden).padding_idx(0)));
  torch::Tensor recurrent = register_parameter("recurrent", torch::randn({kHidden, kHidden}));
  torch::Tensor threshold = register_parameter("threshold", torch::zeros({kHidden}));
  torch::nn::Linear read = register_module("read", torch::nn::Linear(kHidden, kSymbols));
};

// The cross-entropy per symbol, and the share of symbols recalled, on a new batch.
std::pair<torch::Tensor, double> recall(RNN& rnn, int64_t delay, int64_t batch) {
  const torch::Tensor symbols = torch::randint(kSymbols, {kLength, batch}, torch::kLong);
  const torch::Tensor input = torch::zeros({delay + (2 * kLength), batch}, torch::kLong);
  input.slice(0, 0, kLength) = symbols + 1;
  input[kLength + delay - 1] = kSymbols + 1;
  const torch::Tensor logits = rnn.forward(input);
  return {torch::cross_entropy_loss(logits.flatten(0, 1), symbols.flatten()),
          logits.argmax(2).eq(symbols).to(torch::kDouble).mean().item<double>()};
}

void train(bool orthogonal, double recurrent_lr, int64_t delay, int64_t steps) {
  torch::manual_seed(0);
  RNN rnn;
  liestack::make_orthonormal(rnn.recurrent);
  std::unique_ptr<torch::optim::Optimizer> optimizer;
  const std::vector<torch::optim::OptimizerParamGroup> groups{
      {{rnn.recurrent, rnn.threshold}}, {{rnn.embed->weight, rnn.read->weight, rnn.read->bias}}};
  if (orthogonal) {
    optimizer = std::make_unique<liestack::StiefelAdam>(groups);
  } else {
    liestack::untag_orthonormal(rnn.recurrent);
    optimizer = std::make_unique<torch::optim::Adam>(groups);
  }
  for (int64_t step = 0; step < steps; ++step) {
    const double decay = 1 - (static_cast<double>(step) / static_cast<double>(steps));
    optimizer->param_groups()[0].options().set_lr(recurrent_lr * decay);
    optimizer->param_groups()[1].options().set_lr(0.01 * decay);
    optimizer->zero_grad();
    recall(rnn, delay, 32).first.backward();
    optimizer->step();
  }
  const torch::NoGradGuard no_grad;
  const auto [loss, share] = recall(rnn, delay, 1000);
  std::cout << (orthogonal ? "orthogonal" : "unconstrained") << ", lr " << recurrent_lr << ": loss "
            << loss.item<double>() << ", recalled " << share << '\n';
}

} // namespace

int main(int argc, char** argv) {
  const int64_t delay = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 200;
  const int64_t steps = argc > 2 ? std::strtol(argv[2], nullptr, 10) : 300;
  if (delay < 1 || steps < 1) {
    std::cerr << "usage: copy_task [delay [steps]], both positive\n";
    return 1;
  }
  std::cout << "delay " << delay << ", " << steps << " steps\nmemoryless: loss "
            << std::log(kSymbols) << ", recalled " << 1.0 / kSymbols << '\n';
  for (const bool orthogonal : {true, false}) {
    for (const double lr : {1e-3, 1e-4, 1e-5}) {
      train(orthogonal, lr, delay, steps);
    }
  }
}
