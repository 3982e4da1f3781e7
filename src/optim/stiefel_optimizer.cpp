#include "liestack/optim/stiefel_optimizer.h"

#include "liestack/stiefel/tag.h"
#include "optim/rules.h"
#include "stiefel/exact_scope.h"
#include "stiefel/matrices.h"
#include "support/checksum.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <cmath>

namespace liestack {

struct detail::OptimizerMemory {
  Algebra algebra;
  Masters masters;
  bool has_stepped = false;
};

std::shared_ptr<detail::OptimizerMemory> detail::make_optimizer_memory() {
  return std::make_shared<OptimizerMemory>();
}

namespace {

using Groups = std::vector<torch::optim::OptimizerParamGroup>;
using ParameterLists = std::vector<std::vector<at::Tensor>>;

// The parameters of each group, each once.
ParameterLists distinct_parameters(const Groups& groups) {
  ParameterLists lists(groups.size());
  ska::flat_hash_map<void*, size_t> group_of;
  for (size_t group = 0; group < groups.size(); ++group) {
    group_of.reserve(group_of.size() + groups[group].params().size());
    for (const at::Tensor& parameter : groups[group].params()) {
      const auto [entry, is_new] = group_of.emplace(parameter.unsafeGetTensorImpl(), group);
      TORCH_CHECK(entry->second == group, "the parameter of shape ", parameter.sizes(),
                  " is in groups ", entry->second, " and ", group, ": list it in one of them");
      if (is_new) {
        lists[group].push_back(parameter);
      }
    }
  }
  return lists;
}

// While it lives, the groups hold other parameters, so that torch's own code sees only those.
class SwappedParameters {
 public:
  SwappedParameters(Groups& groups, ParameterLists lists)
      : groups_(groups), lists_(std::move(lists)) {
    exchange();
  }
  SwappedParameters(const SwappedParameters&) = delete;
  SwappedParameters& operator=(const SwappedParameters&) = delete;
  ~SwappedParameters() { exchange(); }

 private:
  void exchange() {
    for (size_t group = 0; group < groups_.size(); ++group) {
      groups_[group].params().swap(lists_[group]);
    }
  }

  Groups& groups_;
  ParameterLists lists_;
};

// Takes the tagged parameters out of `lists`, and sorts those with a gradient into buckets.
template <typename Rule>
std::vector<detail::Bucket> take_tagged(ParameterLists& lists, const detail::States& states) {
  std::vector<detail::Bucket> buckets;
  for (size_t group = 0; group < lists.size(); ++group) {
    std::vector<at::Tensor> untagged;
    for (const at::Tensor& parameter : lists[group]) {
      if (!is_tagged_orthonormal(parameter)) {
        untagged.push_back(parameter);
      } else if (parameter.grad().defined()) {
        const auto state = states.find(parameter.unsafeGetTensorImpl());
        const int64_t age =
            state == states.end()
                ? 0
                : Rule::age(static_cast<const typename Rule::State&>(*state->second));
        const auto add = [&](detail::Bucket& to) { return to.try_add(parameter, group, age); };
        if (std::none_of(buckets.rbegin(), buckets.rend(), add)) {
          buckets.emplace_back(parameter, group, age);
        }
      }
    }
    lists[group] = std::move(untagged);
  }
  return buckets;
}

void open_and_check(std::vector<detail::Bucket>& buckets, const Groups& groups,
                    detail::OptimizerMemory& memory) {
  const detail::ExactScope scope;
  std::vector<detail::Measurement*> measurements;
  for (detail::Bucket& bucket : buckets) {
    bucket.open(memory.algebra, memory.masters, measurements);
  }
  detail::Measurement::read(measurements);
  for (const detail::Bucket& bucket : buckets) {
    const double lr = groups[bucket.group()].options().get_lr();
    TORCH_CHECK(std::isfinite(lr), "lr must be finite, got ", lr);
    bucket.check();
  }
}

void warn_if_nothing_is_tagged(const Groups& groups) {
  if (std::ranges::none_of(groups, [](const auto& group) {
        return std::ranges::any_of(group.params(), is_tagged_orthonormal);
      })) {
    TORCH_WARN("no parameter of this Stiefel optimizer is tagged, so it works as torch's own. Call "
               "make_orthonormal, or copy_orthonormal_tags after cloning a model");
  }
}

std::string master_key(size_t group, size_t index) {
  return fmt::format("liestack_master_{}_{}", group, index);
}

void check_loaded(const at::Tensor& loaded, const at::Tensor& parameter) {
  TORCH_CHECK(!loaded.defined() || loaded.layout() != at::kStrided ||
                  at::detail::computeStorageNbytes(loaded.sizes(), loaded.strides(),
                                                   loaded.itemsize(), loaded.storage_offset()) <=
                      loaded.storage().nbytes(),
              "the saved optimizer state is damaged: a tensor reaches past its data");
  TORCH_CHECK(!loaded.defined() || loaded.sizes() == parameter.sizes(),
              "the saved optimizer state has shape ", loaded.sizes(), " where the parameter has ",
              parameter.sizes(), ": load it into an optimizer of the same model");
}

constexpr const char* kChecksumKey = "liestack_checksum";

// Of all that `save` writes, since torch::load reads past the zip's own checksums.
template <typename Rule>
int64_t checksum_of(const Groups& groups, const ParameterLists& lists, const detail::States& states,
                    const detail::Masters& masters) {
  uint32_t sum = 0;
  const auto add = [&](const at::Tensor& tensor) {
    sum =
        tensor.defined() ? detail::checksum(tensor.to_dense(), sum) : detail::checksum("none", sum);
  };
  for (size_t group = 0; group < lists.size(); ++group) {
    add(at::tensor(
        Rule::numbers(static_cast<const typename Rule::Options&>(groups[group].options()))));
    for (const at::Tensor& parameter : lists[group]) {
      if (const auto found = states.find(parameter.unsafeGetTensorImpl()); found != states.end()) {
        auto& state = static_cast<typename Rule::State&>(*found->second);
        add(at::tensor({Rule::age(state)}));
        for (const at::Tensor* tensor : Rule::tensors(state)) {
          add(*tensor);
        }
      }
      const auto master = masters.find(parameter.unsafeGetTensorImpl());
      add(master == masters.end() ? at::Tensor() : master->second);
    }
  }
  return sum;
}

} // namespace

template <typename Base>
at::Tensor StiefelOptimizer<Base>::step(torch::optim::Optimizer::LossClosure closure) {
  using Rule = detail::Rule<Base>;
  at::Tensor loss;
  if (closure) {
    const at::AutoGradMode enable_grad(true);
    loss = closure();
  }
  Groups& groups = this->param_groups();
  if (!std::exchange(memory_->has_stepped, true)) {
    warn_if_nothing_is_tagged(groups);
  }

  ParameterLists lists = distinct_parameters(groups);
  std::vector<detail::Bucket> buckets = take_tagged<Rule>(lists, this->state());
  open_and_check(buckets, groups, *memory_);
  {
    const SwappedParameters untagged(groups, std::move(lists));
    Base::step();
  }

  const detail::ExactScope scope;
  std::vector<detail::Move> moves;
  for (const detail::Bucket& bucket : buckets) {
    bucket.absorb_rounding();
    const auto& options =
        static_cast<const typename Rule::Options&>(groups[bucket.group()].options());
    moves.push_back(Rule::move(memory_->algebra, bucket, options, this->state()));
  }
  detail::follow_geodesics(memory_->algebra, moves);
  for (const detail::Bucket& bucket : buckets) {
    bucket.close(memory_->masters);
  }
  memory_->algebra.release_unused();
  return loss;
}

template <typename Base>
void StiefelOptimizer<Base>::save(torch::serialize::OutputArchive& archive) const {
  Base::save(archive);
  const ParameterLists lists = distinct_parameters(this->param_groups());
  for (size_t group = 0; group < lists.size(); ++group) {
    for (size_t index = 0; index < lists[group].size(); ++index) {
      const auto master = memory_->masters.find(lists[group][index].unsafeGetTensorImpl());
      if (master != memory_->masters.end()) {
        archive.write(master_key(group, index), master->second, /*is_buffer=*/true);
      }
    }
  }
  archive.write(kChecksumKey, c10::IValue(checksum_of<detail::Rule<Base>>(
                                  this->param_groups(), lists, this->state(), memory_->masters)));
}

template <typename Base>
void StiefelOptimizer<Base>::load(torch::serialize::InputArchive& archive) {
  using Rule = detail::Rule<Base>;
  Groups& groups = this->param_groups();
  const ParameterLists lists = distinct_parameters(groups);

  // Torch's loader checks no shape and drops the state of a parameter listed twice. So it fills a
  // stand-in optimizer, in which a repeated parameter is a tensor of its own.
  Groups stand_in_groups = groups;
  ska::flat_hash_set<void*> seen;
  for (auto& group : stand_in_groups) {
    for (at::Tensor& parameter : group.params()) {
      if (!seen.insert(parameter.unsafeGetTensorImpl()).second) {
        parameter = parameter.detach();
      }
    }
  }
  Base stand_in(stand_in_groups, static_cast<const typename Rule::Options&>(this->defaults()));
  stand_in.load(archive);

  detail::States states;
  detail::Masters masters;
  for (size_t group = 0; group < lists.size(); ++group) {
    for (size_t index = 0; index < lists[group].size(); ++index) {
      const at::Tensor& parameter = lists[group][index];
      void* key = parameter.unsafeGetTensorImpl();
      if (auto& state = stand_in.state()[key]) {
        for (const at::Tensor* tensor : Rule::tensors(static_cast<typename Rule::State&>(*state))) {
          check_loaded(*tensor, parameter);
        }
        states[key] = std::move(state);
      }
      if (at::Tensor master; archive.try_read(master_key(group, index), master, true)) {
        check_loaded(master, parameter);
        masters[key] = master;
      }
    }
  }

  if (c10::IValue saved; archive.try_read(kChecksumKey, saved)) {
    TORCH_CHECK(saved == checksum_of<Rule>(stand_in.param_groups(), lists, states, masters),
                "the saved optimizer state is damaged: it does not match its checksum");
  }

  this->state() = std::move(states);
  memory_->masters = std::move(masters);
  for (size_t group = 0; group < groups.size(); ++group) {
    // In place, as torch does, because users keep references to a group's options.
    static_cast<typename Rule::Options&>(groups[group].options()) =
        static_cast<const typename Rule::Options&>(stand_in.param_groups()[group].options());
  }
}

template class StiefelOptimizer<torch::optim::SGD>;
template class StiefelOptimizer<torch::optim::Adam>;
template class StiefelOptimizer<torch::optim::AdamW>;

} // namespace liestack
