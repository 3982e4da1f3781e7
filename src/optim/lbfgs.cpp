#include "liestack/optim/lbfgs.h"

#include "optim/memory.h"
#include "step/lbfgs/lbfgs.h"
#include "support/checksum.h"

#include <ATen/ops/tensor.h>

namespace liestack {
namespace {

using Options = torch::optim::LBFGSOptions;

constexpr const char* kLbfgsKey = "liestack_lbfgs";

Options& only_options(detail::Groups& groups) {
  TORCH_CHECK(groups.size() == 1, "L-BFGS takes one parameter group, got ", groups.size());
  return static_cast<Options&>(groups.front().options());
}

std::vector<detail::Weight> variables_in(const detail::Groups& groups) {
  std::vector<detail::Weight> variables;
  detail::for_each_parameter(groups, [&](const at::Tensor& parameter, size_t group, size_t index) {
    variables.push_back(detail::variable_of(parameter, group, index));
  });
  return variables;
}

detail::LbfgsSettings settings_in(const Options& options) {
  return {options.lr(),
          options.max_iter(),
          options.max_eval(),
          options.tolerance_grad(),
          options.tolerance_change(),
          options.history_size(),
          options.line_search_fn()};
}

int64_t checksum_of(const Options& o, const std::vector<at::Tensor>& state) {
  uint32_t sum = detail::checksum(c10::str(o.max_iter(), " ", o.max_eval().value_or(-1), " ",
                                           o.history_size(), o.line_search_fn().value_or("")));
  sum = detail::checksum(
      at::tensor({o.lr(), o.tolerance_grad(), o.tolerance_change()}, at::kDouble), sum);
  for (const at::Tensor& tensor : state) {
    sum = detail::checksum(tensor, sum);
  }
  return sum;
}

} // namespace

std::shared_ptr<detail::Lbfgs> detail::make_lbfgs() {
  return std::make_shared<Lbfgs>();
}

at::Tensor StiefelLBFGS::step(LossClosure closure) {
  TORCH_CHECK(closure, "StiefelLBFGS needs a closure that computes the loss and its gradients");
  return lbfgs_->step(variables_in(param_groups()), settings_in(only_options(param_groups())),
                      closure);
}

const LBFGSStatus& StiefelLBFGS::status() const {
  return lbfgs_->status();
}

void StiefelLBFGS::save(torch::serialize::OutputArchive& archive) const {
  const auto& options = static_cast<const Options&>(param_groups().front().options());
  const std::vector<at::Tensor> state = lbfgs_->state();
  options.serialize(archive);
  archive.write(kLbfgsKey, c10::IValue(state));
  archive.write(detail::kChecksumKey, c10::IValue(checksum_of(options, state)));
}

void StiefelLBFGS::load(torch::serialize::InputArchive& archive) {
  c10::IValue state;
  c10::IValue sum;
  TORCH_CHECK(archive.try_read(kLbfgsKey, state) && archive.try_read(detail::kChecksumKey, sum),
              "the saved state is damaged, or is not that of a StiefelLBFGS");
  Options options;
  options.serialize(archive);
  TORCH_CHECK(sum == checksum_of(options, state.toTensorVector()),
              "the saved optimizer state is damaged: it does not match its checksum");
  lbfgs_->restore(variables_in(param_groups()), state.toTensorVector());
  only_options(param_groups()) = options;
}

} // namespace liestack
