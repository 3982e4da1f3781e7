#pragma once

#include "step/adagrad_rule.h"
#include "step/adam_rule.h"
#include "step/rmsprop_rule.h"
#include "step/sgd_rule.h"

#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include <array>

/// How the options and the state of each of torch's optimizers meet a `Rule`.
namespace liestack::detail {

using StateMap = ska::flat_hash_map<void*, std::unique_ptr<torch::optim::OptimizerParamState>>;

/// The float32 copies of half-precision parameters.
using Masters = ska::flat_hash_map<void*, at::Tensor>;

/// A tensor in torch's state of one parameter, under the name that a rule has for it.
struct StateTensor {
  std::string_view name;
  at::Tensor* tensor;
  bool holds_squares = false;
};

template <typename Base> struct Adapter;

/// What the optimizers that divide by a root of squares share.
template <typename TorchOptions, typename TorchState> struct AdaptiveAdapter {
  using Options = TorchOptions;
  using State = TorchState;

  static constexpr bool kSquares = true;
  static int64_t age(const State& state) { return state.step(); }
  static void set_age(State& state, int64_t age) { state.step(age); }
};

template <> struct Adapter<torch::optim::SGD> {
  using Options = torch::optim::SGDOptions;
  using State = torch::optim::SGDParamState;

  /// Whether torch's own step squares the gradient, which it does wrongly for some types.
  static constexpr bool kSquares = false;

  static SGDRule rule(const Options& options) {
    SGDRule rule;
    rule.momentum = options.momentum();
    rule.dampening = options.dampening();
    rule.nesterov = options.nesterov();
    return rule;
  }

  /// All options, for a checksum.
  static std::vector<double> numbers(const Options& o) {
    return {o.lr(), o.momentum(), o.dampening(), o.weight_decay(), o.nesterov() ? 1.0 : 0.0};
  }

  static std::array<StateTensor, 1> tensors(State& state) {
    return {{{"momentum_buffer", &state.momentum_buffer()}}};
  }

  static int64_t age(const State& /*state*/) { return 1; }
  static void set_age(State& /*state*/, int64_t /*age*/) {}
};

template <typename Options, typename State> struct AdamAdapter : AdaptiveAdapter<Options, State> {
  static AdamRule rule(const Options& options) {
    AdamRule rule;
    std::tie(rule.beta1, rule.beta2) = options.betas();
    rule.eps = options.eps();
    rule.amsgrad = options.amsgrad();
    rule.decoupled = std::is_same_v<Options, torch::optim::AdamWOptions>;
    return rule;
  }

  static std::vector<double> numbers(const Options& o) {
    const auto [beta1, beta2] = o.betas();
    return {o.lr(), beta1, beta2, o.eps(), o.weight_decay(), o.amsgrad() ? 1.0 : 0.0};
  }

  static std::array<StateTensor, 3> tensors(State& state) {
    return {{{"exp_avg", &state.exp_avg()},
             {"exp_avg_sq", &state.exp_avg_sq(), true},
             {"max_exp_avg_sq", &state.max_exp_avg_sq(), true}}};
  }
};

template <>
struct Adapter<torch::optim::Adam>
    : AdamAdapter<torch::optim::AdamOptions, torch::optim::AdamParamState> {};
template <>
struct Adapter<torch::optim::AdamW>
    : AdamAdapter<torch::optim::AdamWOptions, torch::optim::AdamWParamState> {};

template <>
struct Adapter<torch::optim::RMSprop>
    : AdaptiveAdapter<torch::optim::RMSpropOptions, torch::optim::RMSpropParamState> {
  static RMSpropRule rule(const Options& options) {
    RMSpropRule rule;
    rule.alpha = options.alpha();
    rule.eps = options.eps();
    rule.momentum = options.momentum();
    rule.centered = options.centered();
    return rule;
  }

  static std::vector<double> numbers(const Options& o) {
    return {o.lr(), o.alpha(), o.eps(), o.weight_decay(), o.momentum(), o.centered() ? 1.0 : 0.0};
  }

  static std::array<StateTensor, 3> tensors(State& state) {
    return {{{"square_avg", &state.square_avg(), true},
             {"grad_avg", &state.grad_avg()},
             {"momentum_buffer", &state.momentum_buffer()}}};
  }
};

template <>
struct Adapter<torch::optim::Adagrad>
    : AdaptiveAdapter<torch::optim::AdagradOptions, torch::optim::AdagradParamState> {
  static AdagradRule rule(const Options& options) {
    AdagradRule rule;
    rule.lr_decay = options.lr_decay();
    rule.initial_sum = options.initial_accumulator_value();
    rule.eps = options.eps();
    return rule;
  }

  static std::vector<double> numbers(const Options& o) {
    return {o.lr(), o.lr_decay(), o.weight_decay(), o.initial_accumulator_value(), o.eps()};
  }

  static std::array<StateTensor, 1> tensors(State& state) {
    return {{{"sum", &state.sum(), true}}};
  }
};

/// The tensor of `state` that a rule calls `name`.
template <typename Base>
at::Tensor& tensor_named(typename Adapter<Base>::State& state, std::string_view name) {
  const auto tensors = Adapter<Base>::tensors(state);
  return *std::ranges::find(tensors, name, &StateTensor::name)->tensor;
}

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
