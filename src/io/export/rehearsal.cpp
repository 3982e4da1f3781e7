#include "io/export/rehearsal.h"

#include "io/export/hollow.h"
#include "io/export/meta_kernels.h"
#include "io/export/nested.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/interned_strings.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/frontend/tracer.h>

namespace liestack::detail {
namespace {

// Below the tracer's key, and on no tensor of a C++ module.
constexpr c10::DispatchKey kRehearsalKey = c10::DispatchKey::Fake;

// In entries: what is computed unasked, and what a cache may take.
constexpr int64_t kSmallTensor = 1 << 16;
constexpr int64_t kLargestCache = 1 << 26;

thread_local Rehearsal* current_rehearsal = nullptr;

bool may_be_skipped(c10::Symbol operation) {
  return operation == c10::aten::slice || operation == c10::aten::contiguous;
}

// For a few operations, such as conv2d, the tracer stays on and records those that they call.
bool is_traced_in_parts(const c10::OperatorHandle& op) {
  return torch::jit::tracer::isTracing() &&
         (op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) ||
          op.operator_name().name == "aten::convolution");
}

bool converts_stored_floats(const c10::OperatorHandle& op,
                            const std::vector<at::Tensor>& operands) {
  const std::string& name = op.operator_name().name;
  return (name == "aten::to" || name == "aten::type_as") && !is_hollow(operands.front()) &&
         operands.front().is_floating_point();
}

int64_t most_entries(const std::vector<at::Tensor>& tensors) {
  int64_t most = 0;
  for (const at::Tensor& tensor : tensors) {
    most = std::max(most, tensor.numel());
  }
  return most;
}

// `value` with `replacement` of each tensor in it or in its list.
template <typename Replacement>
c10::IValue replaced(const c10::IValue& value, const Replacement& replacement) {
  if (value.isTensor() && value.toTensor().defined()) {
    return replacement(value.toTensor());
  }
  if (!value.isList() || tensors_within(value).empty()) {
    return value;
  }
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& element : value.toListRef()) {
    list.push_back(replaced(element, replacement));
  }
  return list;
}

// One operation, moved to the meta device and back.
class MetaCall {
 public:
  MetaCall(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments,
           std::optional<at::ScalarType> float_type) {
    std::optional<at::Device> named_device;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].isDevice() || op.schema().arguments()[i].name() == "device") {
        named_device = arguments[i].toOptional<at::Device>();
        stack_.emplace_back(at::Device(at::kMeta));
      } else {
        stack_.push_back(replaced(
            arguments[i], [&](const at::Tensor& tensor) { return twin_of(tensor, float_type); }));
      }
    }
    device_ = named_device.value_or(device_);
    op.callBoxed(stack_);
  }

  [[nodiscard]] int64_t largest_result() const { return most_entries(tensors_within(stack_)); }

  [[nodiscard]] bool gives(at::ScalarType type) const {
    return stack_.front().toTensor().scalar_type() == type;
  }

  void push_hollow_results(torch::jit::Stack& stack) const {
    for (const c10::IValue& result : stack_) {
      stack.push_back(replaced(result, [&](const at::Tensor& meta) { return from_meta(meta); }));
    }
  }

 private:
  at::Tensor twin_of(const at::Tensor& tensor, std::optional<at::ScalarType> float_type) {
    if (tensor.layout() != at::kStrided || tensor.is_quantized()) {
      throw CannotRehearse();
    }
    const bool is_weight = !is_hollow(tensor) && tensor.is_floating_point() && tensor.dim() > 0;
    at::Tensor twin = at::detail::empty_strided_meta(
        tensor.sizes(), tensor.strides(),
        is_weight && float_type ? *float_type : tensor.scalar_type());
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
      twin.unsafeGetTensorImpl()->set_wrapped_number(true);
    }
    device_ = tensor.is_cpu() ? device_ : tensor.device();
    twins_.emplace_back(tensor, twin);
    return twin;
  }

  // The tracer knows tensors by identity, so an operand that is returned must be the same tensor.
  [[nodiscard]] at::Tensor from_meta(const at::Tensor& meta) const {
    for (const auto& [operand, twin] : twins_) {
      if (twin.is_same(meta)) {
        if (is_hollow(operand)) {
          operand.unsafeGetTensorImpl()->set_sizes_and_strides(meta.sizes(), meta.strides());
        } else if (operand.sizes() != meta.sizes()) {
          throw CannotRehearse();
        }
        return operand;
      }
    }
    return hollow_like(meta, device_);
  }

  torch::jit::Stack stack_;
  std::vector<std::pair<at::Tensor, at::Tensor>> twins_;
  at::Device device_ = at::kCPU;
};

} // namespace

void Rehearsal::follow(c10::Symbol operation) {
  if (may_be_skipped(operation)) {
    return;
  }
  const auto next = std::ranges::find_if_not(script_, may_be_skipped);
  is_on_script_ = is_on_script_ && next != script_.end() && *next == operation;
  if (is_on_script_) {
    script_ = script_.subspan(next - script_.begin() + 1);
  }
}

void Rehearsal::run(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                    torch::jit::Stack& stack) {
  if (within_ == Within::RealTensors) {
    op.redispatchBoxed(keys, &stack);
  } else if (within_ == Within::MetaTensors) {
    run_on_meta_tensors(op, keys, stack);
  } else if (!keys.has(c10::DispatchKey::Tracer)) {
    run_untraced(op, keys, stack);
  } else {
    if (!hooks_.contains(&op.operator_name())) {
      if (op.hasKernelForDispatchKey(kRehearsalKey)) {
        throw CannotRehearse();
      }
      hooks_.emplace(&op.operator_name(),
                     c10::Dispatcher::singleton().registerImpl(
                         op.operator_name(), kRehearsalKey,
                         c10::KernelFunction::makeFromBoxedFunction<&return_from_tracer>(),
                         std::nullopt, nullptr, "liestack's export"));
    }
    current_rehearsal = this;
    keys_below_tracer_ =
        keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::Tracer);
    op.redispatchBoxed({c10::DispatchKeySet(c10::DispatchKey::Tracer).add(kRehearsalKey)}, &stack);
  }
}

void Rehearsal::return_from_tracer(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  current_rehearsal->run_untraced(op, current_rehearsal->keys_below_tracer_, *stack);
}

void Rehearsal::run_untraced(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                             torch::jit::Stack& stack) {
  if (is_traced_in_parts(op)) {
    op.redispatchBoxed(keys, &stack);
    return;
  }
  const auto arguments = torch::jit::last(stack, op.schema().arguments().size());
  const std::vector<at::Tensor> operands = tensors_within(arguments);
  const bool has_values = std::ranges::none_of(operands, is_hollow);
  if (!is_on_script_ && (!has_values || float_type_)) {
    throw LeftTheScript();
  }
  if (!has_values && op.hasTag(at::Tag::data_dependent_output)) {
    throw CannotRehearse();
  }

  const auto leave = c10::make_scope_exit([&] { within_ = Within::Module; });
  within_ = Within::MetaTensors;
  std::optional<MetaCall> meta;
  try {
    meta.emplace(op, arguments, has_values ? std::nullopt : float_type_);
  } catch (const std::exception& error) {
    if (!has_values || operands.empty()) {
      if (dynamic_cast<const c10::NotImplementedError*>(&error) != nullptr) {
        throw CannotRehearse();
      }
      throw;
    }
  }

  // The module might keep what it converts, as in `table = table.type_as(x)`, and lose its digits.
  if (float_type_ && meta && converts_stored_floats(op, operands) && meta->gives(*float_type_)) {
    throw LeftTheScript();
  }

  // What needs no input is computed while it is modest, so that an index past a table's end throws.
  // Off the script the module may be refilling a cache, which must not be left hollow.
  const int64_t most_computed =
      std::max(is_on_script_ ? kSmallTensor : kLargestCache, 2 * most_entries(operands));
  if (!meta || (has_values && meta->largest_result() <= most_computed)) {
    within_ = Within::RealTensors;
    op.redispatchBoxed(keys, &stack);
  } else if (is_on_script_) {
    torch::jit::drop(stack, arguments.size());
    meta->push_hollow_results(stack);
  } else {
    throw LeftTheScript();
  }
}

void Rehearsal::run_on_meta_tensors(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                                    torch::jit::Stack& stack) {
  const size_t arguments = op.schema().arguments().size();
  if (auto results = own_meta_results(op, torch::jit::last(stack, arguments))) {
    torch::jit::drop(stack, arguments);
    stack.insert(stack.end(), results->begin(), results->end());
  } else {
    op.redispatchBoxed(keys, &stack);
  }
  if (most_entries(tensors_within(torch::jit::last(stack, op.schema().returns().size()))) >
      kLargestTensor) {
    throw CannotRehearse();
  }
}

} // namespace liestack::detail
