#pragma once

#include "optim/memory.h"
#include "support/float_types.h"

namespace liestack::detail {

/// While it lives, the groups hold only the untagged parameters, for torch's own step.
///
/// Torch's C++ Adam and its like square a complex gradient as a complex number, and their ε is 0 in
/// float16. So they get a stand-in for such a parameter: its real pairs, or a float32 master copy.
template <typename Base> class UntaggedParameters {
 public:
  UntaggedParameters(Groups& groups, std::vector<std::vector<at::Tensor>> lists, StateMap& states,
                     Masters& masters)
      : groups_(groups), lists_(std::move(lists)), states_(states) {
    const c10::NoGradGuard no_grad;
    for (std::vector<at::Tensor>& list : lists_) {
      for (at::Tensor& parameter : list) {
        if (Adapter<Base>::kSquares &&
            (parameter.is_complex() || parameter.scalar_type() == at::kHalf)) {
          parameter = stand_ins_.emplace_back(parameter, stand_in_for(parameter, masters)).second;
        }
      }
    }
    exchange();
  }
  UntaggedParameters(const UntaggedParameters&) = delete;
  UntaggedParameters& operator=(const UntaggedParameters&) = delete;
  ~UntaggedParameters() { exchange(); }

  /// After torch's step, rounds the master copies into their parameters.
  void write_back() const {
    for (const auto& [parameter, stand_in] : stand_ins_) {
      if (!stand_in.is_alias_of(parameter)) {
        as_real(parameter.detach()).copy_(stand_in);
      }
      stand_in.mutable_grad().reset();
    }
  }

 private:
  at::Tensor stand_in_for(const at::Tensor& parameter, Masters& masters) const {
    at::Tensor stand_in = as_real(parameter.detach());
    if (stand_in.scalar_type() == at::kHalf) {
      at::Tensor& master = masters[parameter.unsafeGetTensorImpl()];
      stand_in = master = master.defined()
                              ? refined_by(master.to(parameter.device()), stand_in, at::kHalf)
                              : stand_in.to(at::kFloat);
    }
    stand_in.mutable_grad() = as_real(parameter.grad().resolve_conj()).to(stand_in.dtype());
    if (auto* state = state_of<Base>(states_, parameter)) {
      for (const auto& [name, tensor, holds_squares] : Adapter<Base>::tensors(*state)) {
        // Of torch's complex squares, only the size means anything. Before a step it is Adagrad's
        // start.
        const int shares = Adapter<Base>::age(*state) == 0 ? 1 : 2;
        if (tensor->defined() && tensor->is_complex()) {
          *tensor = holds_squares
                        ? tensor->abs().div(shares).unsqueeze(-1).expand_as(stand_in).clone()
                        : as_real(*tensor);
        }
        *tensor = tensor->defined() ? tensor->to(stand_in.options()) : *tensor;
      }
    }
    return stand_in;
  }

  void exchange() {
    for (size_t group = 0; group < groups_.size(); ++group) {
      groups_[group].params().swap(lists_[group]);
    }
    for (const auto& [parameter, stand_in] : stand_ins_) {
      void* from = parameter.unsafeGetTensorImpl();
      void* to = stand_in.unsafeGetTensorImpl();
      if (states_.count(from) == 0) {
        std::swap(from, to);
      }
      if (const auto found = states_.find(from); found != states_.end()) {
        auto state = std::move(found->second);
        states_.erase(from);
        states_[to] = std::move(state);
      }
    }
  }

  Groups& groups_;
  std::vector<std::vector<at::Tensor>> lists_;
  StateMap& states_;
  std::vector<std::pair<at::Tensor, at::Tensor>> stand_ins_;
};

} // namespace liestack::detail
