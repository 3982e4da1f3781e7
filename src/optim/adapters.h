#pragma once

#include "step/adam_rule.h"
#include "step/sgd_rule.h"

#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>

#include <array>

/// How the options and the state of each of torch's optimizers meet a `Rule`.
namespace liestack::detail {

using StateMap = ska::flat_hash_map<void*, std::unique_ptr<torch::optim::OptimizerParamState>>;

/// The float32 copies of half-precision parameters.
using Masters = ska::flat_hash_map<void*, at::Tensor>;

template <typename Base> struct Adapter;

template <> struct Adapter<torch::optim::SGD> {
  using Options = torch::optim::SGDOptions;
  using State = torch::optim::SGDParamState;

  /// Whether torch's own step squares the gradient, which it does wrongly for some types.
  static constexpr bool kSquares = false;

  static SGDRule rule(const Options& options) {
    SGDRule rule;
    rule.lr = options.lr();
    rule.momentum = options.momentum();
    rule.dampening = options.dampening();
    rule.nesterov = options.nesterov();
    return rule;
  }

  /// All options, for a checksum.
  static std::vector<double> numbers(const Options& o) {
    return {o.lr(), o.momentum(), o.dampening(), o.weight_decay(), o.nesterov() ? 1.0 : 0.0};
  }

  /// In the order of the rule's `state_names`.
  static std::array<at::Tensor*, 1> tensors(State& state) { return {&state.momentum_buffer()}; }

  static int64_t age(const State& /*state*/) { return 1; }
  static void set_age(State& /*state*/, int64_t /*age*/) {}
};

template <typename AdamOptions, typename AdamState> struct AdamAdapter {
  using Options = AdamOptions;
  using State = AdamState;

  static constexpr bool kSquares = true;

  static AdamRule rule(const Options& options) {
    AdamRule rule;
    rule.lr = options.lr();
    std::tie(rule.beta1, rule.beta2) = options.betas();
    rule.eps = options.eps();
    rule.amsgrad = options.amsgrad();
    return rule;
  }

  static std::vector<double> numbers(const Options& o) {
    const auto [beta1, beta2] = o.betas();
    return {o.lr(), beta1, beta2, o.eps(), o.weight_decay(), o.amsgrad() ? 1.0 : 0.0};
  }

  static std::array<at::Tensor*, 3> tensors(State& state) {
    return {&state.exp_avg(), &state.exp_avg_sq(), &state.max_exp_avg_sq()};
  }

  static int64_t age(const State& state) { return state.step(); }
  static void set_age(State& state, int64_t age) { state.step(age); }
};

template <>
struct Adapter<torch::optim::Adam>
    : AdamAdapter<torch::optim::AdamOptions, torch::optim::AdamParamState> {};
template <>
struct Adapter<torch::optim::AdamW>
    : AdamAdapter<torch::optim::AdamWOptions, torch::optim::AdamWParamState> {};

template <typename Base>
const typename Adapter<Base>::Options& options_of(const torch::optim::OptimizerParamGroup& group) {
  return static_cast<const typename Adapter<Base>::Options&>(group.options());
}

/// The state of `parameter`; null if it has none.
template <typename Base>
typename Adapter<Base>::State* state_of(const StateMap& states, const at::Tensor& parameter) {
  const auto found = states.find(parameter.unsafeGetTensorImpl());
  return found == states.end() ? nullptr
                               : static_cast<typename Adapter<Base>::State*>(found->second.get());
}

} // namespace liestack::detail
