#pragma once

#include "optim/bucket.h"
#include "stiefel/geodesic.h"

#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>

/// What differs between the optimizers: how a gradient and the state become a move.
namespace liestack::detail {

using States = ska::flat_hash_map<void*, std::unique_ptr<torch::optim::OptimizerParamState>>;

struct SGDRule {
  using Options = torch::optim::SGDOptions;
  using State = torch::optim::SGDParamState;

  static int64_t age(const State& /*state*/) { return 1; }
  static std::vector<at::Tensor*> tensors(State& state) { return {&state.momentum_buffer()}; }
  static std::vector<double> numbers(const Options& o) {
    return {o.lr(), o.momentum(), o.dampening(), o.weight_decay(), o.nesterov() ? 1.0 : 0.0};
  }
  static Move move(Algebra& algebra, const Bucket& bucket, const Options& options, States& states);
};

template <typename AdamOptions, typename AdamState> struct AdamRule {
  using Options = AdamOptions;
  using State = AdamState;

  static int64_t age(const State& state) { return state.step(); }
  static std::vector<at::Tensor*> tensors(State& state) {
    return {&state.exp_avg(), &state.exp_avg_sq(), &state.max_exp_avg_sq()};
  }
  static std::vector<double> numbers(const Options& o) {
    const auto [beta1, beta2] = o.betas();
    return {o.lr(), beta1, beta2, o.eps(), o.weight_decay(), o.amsgrad() ? 1.0 : 0.0};
  }
  static Move move(Algebra& algebra, const Bucket& bucket, const Options& options, States& states);
};

template <typename Base> struct Rule;
template <> struct Rule<torch::optim::SGD> : SGDRule {};
template <>
struct Rule<torch::optim::Adam>
    : AdamRule<torch::optim::AdamOptions, torch::optim::AdamParamState> {};
template <>
struct Rule<torch::optim::AdamW>
    : AdamRule<torch::optim::AdamWOptions, torch::optim::AdamWParamState> {};

/// The state of `parameter`, made on first use.
template <typename State> State& state_of(States& states, const at::Tensor& parameter) {
  auto& state = states[parameter.unsafeGetTensorImpl()];
  if (!state) {
    state = std::make_unique<State>();
  }
  return static_cast<State&>(*state);
}

} // namespace liestack::detail
