#include "liestack/optim/stiefel_optimizer.h"

#include "liestack/optim/muon.h"
#include "optim/memory.h"
#include "optim/saved_state.h"
#include "optim/untagged.h"
#include "step/muon_rule.h"

#include <ATen/ops/full_like.h>
#include <ATen/ops/view_as_complex.h>

namespace liestack {

std::shared_ptr<detail::OptimizerMemory> detail::make_optimizer_memory(Retraction retraction) {
  auto memory = std::make_shared<OptimizerMemory>();
  memory->retraction = retraction;
  return memory;
}

namespace {

using Names = std::vector<std::string_view>;

template <typename Base>
void fetch_state(detail::Weight& weight, const Names& names, const detail::StateMap& states,
                 const detail::Masters& masters) {
  weight.state.resize(names.size());
  if (auto* state = detail::state_of<Base>(states, weight.value)) {
    weight.age = detail::Adapter<Base>::age(*state);
    for (size_t i = 0; i < names.size(); ++i) {
      const at::Tensor& tensor = detail::tensor_named<Base>(*state, names[i]);
      // A complex parameter that was stepped without a tag has its state as real pairs.
      const bool is_pairs = tensor.defined() && tensor.dim() > weight.value.dim();
      weight.state[i] = is_pairs ? at::view_as_complex(tensor) : tensor;
    }
  }
  if (const auto master = masters.find(weight.value.unsafeGetTensorImpl());
      master != masters.end()) {
    weight.master = master->second;
  }
}

template <typename Base>
void keep_state(const detail::Weight& weight, const Names& names, detail::StateMap& states,
                detail::Masters& masters) {
  using State = typename detail::Adapter<Base>::State;
  void* key = weight.value.unsafeGetTensorImpl();
  if (!weight.state.empty()) {
    auto& held = states[key];
    auto& state = static_cast<State&>(*(held ? held : held = std::make_unique<State>()));
    detail::Adapter<Base>::set_age(state, weight.age);
    for (size_t i = 0; i < weight.state.size(); ++i) {
      detail::tensor_named<Base>(state, names[i]) = weight.state[i];
    }
  }
  if (weight.master.defined()) {
    masters[key] = weight.master;
  }
}

// LibTorch's Adagrad makes its state only in its constructor, and so fails after add_param_group.
void add_missing_sums(const detail::Groups& groups,
                      const std::vector<std::vector<at::Tensor>>& untagged,
                      detail::StateMap& states) {
  for (size_t group = 0; group < groups.size(); ++group) {
    const double start =
        detail::options_of<torch::optim::Adagrad>(groups[group]).initial_accumulator_value();
    for (const at::Tensor& parameter : untagged[group]) {
      if (auto& state = states[parameter.unsafeGetTensorImpl()]; !state) {
        state = std::make_unique<torch::optim::AdagradParamState>(
            torch::optim::AdagradParamState().sum(at::full_like(parameter.detach(), start)));
      }
    }
  }
}

} // namespace

template <typename Base, typename Options>
template <typename Rule>
at::Tensor StiefelOptimizer<Base, Options>::step_by(
    const torch::optim::Optimizer::LossClosure& closure) {
  at::Tensor loss;
  if (closure) {
    const at::AutoGradMode enable_grad(true);
    loss = closure();
  }
  detail::Groups& groups = this->param_groups();
  detail::OptimizerMemory& memory = *memory_;
  std::vector<Rule> rules;
  std::vector<Names> names;
  for (const auto& group : groups) {
    rules.push_back(detail::rule_with<Rule>(detail::options_of<Base>(group)));
    rules.back().retraction = memory.retraction;
    names.push_back(rules.back().state_names());
  }

  detail::Roster roster(memory);
  std::vector<std::vector<at::Tensor>> untagged(groups.size());
  detail::for_each_parameter(groups, [&](const at::Tensor& parameter, size_t group, size_t index) {
    if (detail::Weight* weight = roster.add(parameter, rules[group], group, index)) {
      fetch_state<Base>(*weight, names[group], this->state(), memory.masters);
    } else if (parameter.grad().defined()) {
      untagged[group].push_back(parameter);
    }
  });
  const bool lacks_tags = roster.lacks_tags();
  roster.step([&] {
    if (lacks_tags) {
      TORCH_WARN(detail::kNoTagsWarning);
    }
    if constexpr (std::is_same_v<Base, torch::optim::Adagrad>) {
      add_missing_sums(groups, untagged, this->state());
    }
    const detail::UntaggedParameters<Base> others(groups, std::move(untagged), this->state(),
                                                  memory.masters);
    Base::step();
    others.write_back();
  });
  for (const detail::Weight& weight : roster.weights()) {
    keep_state<Base>(weight, names[weight.group], this->state(), memory.masters);
  }
  return loss;
}

template <typename Base, typename Options>
at::Tensor StiefelOptimizer<Base, Options>::step(torch::optim::Optimizer::LossClosure closure) {
  return step_by<typename detail::Adapter<Base>::OwnRule>(closure);
}

at::Tensor StiefelMuon::step(LossClosure closure) {
  return step_by<detail::MuonRule>(closure);
}

template <typename Base, typename Options>
Retraction StiefelOptimizer<Base, Options>::retraction() const {
  return memory_->retraction;
}

template <typename Base, typename Options>
void StiefelOptimizer<Base, Options>::save(torch::serialize::OutputArchive& archive) const {
  detail::save_optimizer<Base>(*this, *memory_, archive);
}

template <typename Base, typename Options>
void StiefelOptimizer<Base, Options>::load(torch::serialize::InputArchive& archive) {
  detail::load_optimizer<Base>(*this, *memory_, archive);
}

template class StiefelOptimizer<torch::optim::SGD, torch::optim::SGDOptions>;
template class StiefelOptimizer<torch::optim::Adam, torch::optim::AdamOptions>;
template class StiefelOptimizer<torch::optim::AdamW, torch::optim::AdamWOptions>;
template class StiefelOptimizer<torch::optim::RMSprop, torch::optim::RMSpropOptions>;
template class StiefelOptimizer<torch::optim::Adagrad, torch::optim::AdagradOptions>;

} // namespace liestack
