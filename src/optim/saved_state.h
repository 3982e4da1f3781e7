#pragma once

#include "optim/memory.h"
#include "step/refusals.h"
#include "support/checksum.h"
#include "support/fail.h"
#include "support/float_types.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/tensor.h>
#include <torch/serialize/archive.h>

#include <sstream>

/// An optimizer's archive: torch's own, with the master copies, the tags and a checksum beside it.
namespace liestack::detail {

/// The tag of each parameter in turn, as one word. Archives of releases up to 0.2.0 have none.
constexpr const char* kTagsKey = "liestack_tags";

/// Its name. An archive without one leaves the optimizer's own.
constexpr const char* kRetractionKey = "liestack_retraction";

inline std::string text_of_tags(const Groups& groups) {
  std::string text;
  for_each_parameter(groups, [&](const at::Tensor& parameter, size_t, size_t) {
    text += text_of(constraint_of(parameter)) + " ";
  });
  return text;
}

inline StepMemory::Tags tags_in(torch::serialize::InputArchive& archive, const Groups& groups) {
  c10::IValue text;
  std::istringstream words(archive.try_read(kTagsKey, text) ? text.toStringRef() : "");
  StepMemory::Tags tags;
  for_each_parameter(groups, [&](const at::Tensor& parameter, size_t, size_t) {
    if (std::string word; words >> word) {
      tags[parameter.unsafeGetTensorImpl()] = constraint_in(word);
    }
  });
  return tags;
}

/// Calls `visit(parameter, key, place)`, with the key of each parameter's master copy.
template <typename Visit> void for_each_saved(const Groups& groups, const Visit& visit) {
  std::vector<size_t> distinct(groups.size());
  for_each_parameter(groups, [&](const at::Tensor& parameter, size_t group, size_t index) {
    visit(parameter, c10::str("liestack_master_", group, "_", distinct[group]++),
          place_in_words(group, index));
  });
}

/// Of all that is saved, since torch::load reads past the zip's own checksums.
template <typename Base>
int64_t checksum_of_state(const Groups& groups, const StateMap& states, const Masters& masters) {
  uint32_t sum = 0;
  const auto add = [&](const at::Tensor& tensor) {
    sum = tensor.defined() ? checksum(tensor.to_dense(), sum) : checksum("none", sum);
  };
  for (const auto& group : groups) {
    add(at::tensor(numbers_in<Base>(options_of<Base>(group))));
  }
  for_each_parameter(groups, [&](const at::Tensor& parameter, size_t, size_t) {
    if (auto* state = state_of<Base>(states, parameter)) {
      add(at::tensor({Adapter<Base>::age(*state)}));
      for (const StateTensor& each : Adapter<Base>::tensors(*state)) {
        add(*each.tensor);
      }
    }
    const auto master = masters.find(parameter.unsafeGetTensorImpl());
    add(master == masters.end() ? at::Tensor() : master->second);
  });
  return sum;
}

template <typename Base>
void save_optimizer(const Base& optimizer, const OptimizerMemory& memory,
                    torch::serialize::OutputArchive& archive) {
  const Masters& masters = memory.masters;
  optimizer.Base::save(archive);
  for_each_saved(optimizer.param_groups(),
                 [&](const at::Tensor& parameter, const std::string& key, const auto&) {
                   if (const auto master = masters.find(parameter.unsafeGetTensorImpl());
                       master != masters.end()) {
                     archive.write(key, master->second, /*is_buffer=*/true);
                   }
                 });
  archive.write(kRetractionKey, c10::IValue(name_of(memory.retraction)));
  archive.write(kTagsKey, c10::IValue(text_of_tags(optimizer.param_groups())));
  archive.write(kChecksumKey, c10::IValue(checksum_of_state<Base>(optimizer.param_groups(),
                                                                  optimizer.state(), masters)));
}

inline void check_loaded(const at::Tensor& loaded, const at::Tensor& parameter,
                         const std::string& place) {
  if (!loaded.defined()) {
    return;
  }
  TORCH_CHECK(loaded.layout() != at::kStrided ||
                  at::detail::computeStorageNbytes(loaded.sizes(), loaded.strides(),
                                                   loaded.itemsize(), loaded.storage_offset()) <=
                      loaded.storage().nbytes(),
              "the saved optimizer state is damaged: a tensor reaches past its data");
  TORCH_CHECK(loaded.sizes() ==
                  (loaded.is_complex() ? parameter : as_real(parameter.detach())).sizes(),
              "the saved optimizer state has shape ", loaded.sizes(), " for ",
              in_words(parameter, place), ": load it into an optimizer of the same model");
}

/// If the archive does not fit, it throws and changes nothing.
template <typename Base>
void load_optimizer(Base& optimizer, OptimizerMemory& memory,
                    torch::serialize::InputArchive& archive) {
  using Options = typename Adapter<Base>::Options;
  Groups& groups = optimizer.param_groups();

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
  Base stand_in(stand_in_groups, static_cast<const Options&>(optimizer.defaults()));
  try {
    stand_in.load(archive);
  } catch (const c10::Error& error) {
    const bool lacks_a_field = error.msg().find("INTERNAL ASSERT") != std::string::npos;
    fail("the saved state is damaged, or belongs to another kind of optimizer or another model",
         lacks_a_field ? "" : " (" + first_line(error) + ")");
  }

  StateMap states;
  Masters loaded_masters;
  for_each_saved(
      groups, [&](const at::Tensor& parameter, const std::string& key, const std::string& place) {
        if (auto* state = state_of<Base>(stand_in.state(), parameter)) {
          for (const StateTensor& each : Adapter<Base>::tensors(*state)) {
            check_loaded(*each.tensor, parameter, place);
          }
          void* address = parameter.unsafeGetTensorImpl();
          states[address] = std::move(stand_in.state()[address]);
        }
        if (at::Tensor master; archive.try_read(key, master, true)) {
          check_loaded(master, parameter, place);
          loaded_masters[parameter.unsafeGetTensorImpl()] = master;
        }
      });
  Groups loaded_groups = groups;
  for (size_t group = 0; group < groups.size(); ++group) {
    loaded_groups[group].set_options(stand_in.param_groups()[group].options().clone());
  }
  if (c10::IValue saved; archive.try_read(kChecksumKey, saved)) {
    TORCH_CHECK(saved == checksum_of_state<Base>(loaded_groups, states, loaded_masters),
                "the saved optimizer state is damaged: it does not match its checksum");
  }

  c10::IValue name;
  const Retraction retraction = archive.try_read(kRetractionKey, name)
                                    ? retraction_named(name.toStringRef())
                                    : memory.retraction;

  memory.start_over(tags_in(archive, groups));
  memory.retraction = retraction;
  optimizer.state() = std::move(states);
  memory.masters = std::move(loaded_masters);
  for (size_t group = 0; group < groups.size(); ++group) {
    // In place, as torch does, because users keep references to a group's options.
    static_cast<Options&>(groups[group].options()) = options_of<Base>(loaded_groups[group]);
  }
}

} // namespace liestack::detail
