#include "stiefel/tag/drift_watch.h"

#include "backend/backend.h"
#include "backend/exact_scope.h"
#include "stiefel/drift.h"
#include "stiefel/lengths.h"
#include "stiefel/tag/tag_storage.h"
#include "stiefel/tag/tagged_weights.h"

#include <ATen/OpMathType.h>
#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>
#include <torch/version.h>

#include <atomic>

namespace liestack::detail {
namespace {

void check_still_on_manifold(const at::Tensor& weight, const Part& part) {
  const ExactScope scope;
  const Constraint& constraint = part.constraint;
  const at::Tensor x =
      as_matrices(part.of(weight).to(at::toOpMathType(weight.scalar_type())), constraint);
  Backends backends;
  Backend& backend = backends.choose(x);
  if (probe_weight(backend, backend.arrange(x, x), constraint.has_lengths).drift.value() <=
      kLargestRounding) {
    return;
  }
  const double drift = max_drift(x, constraint.has_lengths);
  TORCH_CHECK(drift <= kLargestRounding, in_words(weight), " has left the manifold (error ", drift,
              "). Only a Stiefel optimizer keeps it there (in C++, not once it is copied into a "
              "variable of torch's type). If you changed or averaged it yourself, call make_",
              constraint.adjective(), " again, or untag_orthonormal first");
}

class DriftWatch : public torch::autograd::FunctionPreHook {
 public:
  explicit DriftWatch(const at::Tensor& weight) : weight_(weight.getIntrusivePtr()) {}

  void reset(int64_t version) {
    version_ = version;
    passes_ = 0;
  }

  torch::autograd::variable_list operator()(
      const torch::autograd::variable_list& gradients) override {
    watch();
    return gradients;
  }

  // Compiled autograd calls this in each pass, in place of the hook. Nothing needs to be traced.
#if TORCH_VERSION_MINOR >= 7
  void compiled_args(torch::dynamo::autograd::CompiledNodeArgs& /*args*/) const override {
    watch();
  }
#else
  void compiled_args(torch::dynamo::autograd::CompiledNodeArgs& /*args*/) override { watch(); }
#endif

 private:
  void watch() const {
    // On a device, a probe is a wait that accumulating gradients should not pay each time.
    constexpr int64_t kPassesPerProbe = 16;
    const auto held = weight_.lock();
    const at::Tensor weight = held ? at::Tensor(held) : at::Tensor();
    if (const Constraint constraint = held ? constraint_of(weight) : Constraint()) {
      // Torch's SGD writes through data(), which leaves the version as it was.
      const int64_t passes = passes_++;
      const bool is_due = passes > 0 && (weight.is_cpu() || passes % kPassesPerProbe == 0);
      if (is_due || weight._version() != version_) {
        for (const Part& part : parts_of(constraint)) {
          check_still_on_manifold(weight, part);
        }
        version_ = weight._version();
      }
    }
  }

  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> weight_;
  mutable std::atomic<int64_t> version_ = 0;
  mutable std::atomic<int64_t> passes_ = 0;
};

} // namespace

void record_as_on_manifold(const at::Tensor& weight) {
  if (weight.is_inference() || is_wrapper(weight) || !constraint_of(weight)) {
    return;
  }
  auto& hooks = torch::autograd::impl::hooks(weight);
  auto found = std::ranges::find_if(
      hooks, [](const auto& hook) { return dynamic_cast<DriftWatch*>(hook.get()) != nullptr; });
  if (found == hooks.end()) { // The first `register_hook` on a tensor drops it too.
    found = hooks.insert(found, std::make_unique<DriftWatch>(weight));
    remember_tagged(weight);
  }
  static_cast<DriftWatch&>(**found).reset(weight._version());
}

} // namespace liestack::detail
