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

/// How the state of each of torch's optimizers meets a `Rule`.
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
template <typename TorchOptions, typename TorchState, typename ItsRule> struct AdaptiveAdapter {
  using Options = TorchOptions;
  using State = TorchState;
  using OwnRule = ItsRule;

  static constexpr bool kSquares = true;
  static int64_t age(const State& state) { return state.step(); }
  static void set_age(State& state, int64_t age) { state.step(age); }
};

template <> struct Adapter<torch::optim::SGD> {
  using Options = torch::optim::SGDOptions;
  using State = torch::optim::SGDParamState;
  using OwnRule = SGDRule;

  /// Whether torch's own step squares the gradient, which it does wrongly for some types.
  static constexpr bool kSquares = false;

  static std::array<StateTensor, 1> tensors(State& state) {
    return {{{"momentum_buffer", &state.momentum_buffer()}}};
  }

  static int64_t age(const State& /*state*/) { return 1; }
  static void set_age(State& /*state*/, int64_t /*age*/) {}
};

template <typename Options, typename State, typename ItsRule>
struct AdamAdapter : AdaptiveAdapter<Options, State, ItsRule> {
  static std::array<StateTensor, 3> tensors(State& state) {
    return {{{"exp_avg", &state.exp_avg()},
             {"exp_avg_sq", &state.exp_avg_sq(), true},
             {"max_exp_avg_sq", &state.max_exp_avg_sq(), true}}};
  }
};

template <>
struct Adapter<torch::optim::Adam>
    : AdamAdapter<torch::optim::AdamOptions, torch::optim::AdamParamState, AdamRule> {};
template <>
struct Adapter<torch::optim::AdamW>
    : AdamAdapter<torch::optim::AdamWOptions, torch::optim::AdamWParamState, AdamWRule> {};

template <>
struct Adapter<torch::optim::RMSprop>
    : AdaptiveAdapter<torch::optim::RMSpropOptions, torch::optim::RMSpropParamState, RMSpropRule> {
  static std::array<StateTensor, 3> tensors(State& state) {
    return {{{"square_avg", &state.square_avg(), true},
             {"grad_avg", &state.grad_avg()},
             {"momentum_buffer", &state.momentum_buffer()}}};
  }
};

template <>
struct Adapter<torch::optim::Adagrad>
    : AdaptiveAdapter<torch::optim::AdagradOptions, torch::optim::AdagradParamState, AdagradRule> {
  static std::array<StateTensor, 1> tensors(State& state) {
    return {{{"sum", &state.sum(), true}}};
  }
};

template <typename AnyRule, typename Options> AnyRule rule_with(const Options& options) {
  AnyRule rule;
  rule.for_each_option([&](const char*, auto& option, const auto& of) { option = of(options); });
  return rule;
}

/// All options, for a checksum.
template <typename Base>
std::vector<double> numbers_in(const typename Adapter<Base>::Options& options) {
  std::vector<double> numbers;
  const auto add = [&](auto... each) { (numbers.push_back(each), ...); };
  rule_with<typename Adapter<Base>::OwnRule>(options).for_each_option(
      [&]<typename T>(const char*, const T& option, const auto&) {
        if constexpr (std::is_arithmetic_v<T>) {
          add(option);
        } else {
          std::apply(add, option);
        }
      });
  return numbers;
}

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
