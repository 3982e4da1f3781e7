#include "tools/write_steps.h"

#include <liestack/liestack.h>
#include <torch/csrc/jit/serialization/pickle.h>
#include <torch/utils.h>

namespace {

using Steps = c10::Dict<std::string, std::vector<at::Tensor>>;

template <typename Optimizer, typename... Arguments>
void record(Steps& steps, const std::string& name, const Arguments&... arguments) {
  std::vector<at::Tensor> weights;
  for (const at::Tensor& start : steps.at("starts")) {
    weights.push_back(start.clone());
    weights.size() % 2 == 0 ? liestack::make_orthogonal(weights.back())
                            : liestack::make_orthonormal(weights.back());
  }
  Optimizer optimizer(weights, arguments...);
  const auto closure = [&] {
    at::Tensor loss = at::zeros({}, at::kDouble);
    for (size_t i = 0; i < weights.size(); ++i) {
      const at::Tensor slope = steps.at("slopes")[i];
      weights[i].mutable_grad() = slope;
      loss += at::real(slope.conj().mul(weights[i]).sum());
    }
    return loss;
  };
  for (int step = 0; step < 3; ++step) {
    optimizer.step(closure);
  }
  steps.insert(name, weights);
}

} // namespace

void test::write_steps(const std::filesystem::path& path) {
  using namespace liestack;
  using namespace torch::optim;
  torch::manual_seed(0);
  Steps steps;
  for (const char* name : {"starts", "slopes"}) {
    steps.insert(name, std::vector{at::randn({5, 12}), at::randn({5, 12}), at::randn({5, 12}),
                                   at::randn({6, 6}, at::kDouble), at::randn({7, 3}, at::kBFloat16),
                                   at::randn({4, 6}, at::kComplexFloat)});
  }
  record<StiefelSGD>(steps, "SGD", SGDOptions(0.01).momentum(0.9).dampening(0.1).weight_decay(0.1));
  record<StiefelAdam>(steps, "Adam",
                      AdamOptions(0.01).betas({0.8, 0.9}).amsgrad(true).weight_decay(0.1));
  record<StiefelAdamW>(steps, "AdamW", AdamWOptions(0.01));
  record<StiefelRMSprop>(steps, "RMSprop", RMSpropOptions(0.01).momentum(0.5).centered(true));
  record<StiefelAdagrad>(steps, "Adagrad",
                         AdagradOptions(0.01).lr_decay(0.1).initial_accumulator_value(0.2));
  record<StiefelMuon>(steps, "Muon", AdamWOptions(0.01), Retraction::Polar);
  record<StiefelLBFGS>(steps, "LBFGS", LBFGSOptions().max_iter(3));
  const std::vector<char> bytes = torch::jit::pickle_save(steps);
  write_atomically(path, {bytes.data(), bytes.size()});
}
