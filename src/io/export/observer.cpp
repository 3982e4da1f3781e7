#include "io/export/observer.h"

#include "io/export/nested.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/interned_strings.h>
#include <c10/util/ScopeExit.h>

#include <cmath>
#include <utility>

namespace liestack::detail {
namespace {

// The one key above the tracer's that LibTorch and Python both leave free.
constexpr c10::DispatchKey kObserverKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

// In multiplications: one call, and one entry that is merely written.
constexpr double kWorkOfACall = 0x1p16;
constexpr double kWorkOfAnEntry = 64;

constexpr const char* kUnseenWrite =
    "it takes data_ptr(), an accessor or data() of a tensor that it computes and then uses, and a "
    "trace does not see writes through these. Write with operations such as slice().fill_(), and "
    "read with item(), const_data_ptr() or detach(). Give torch::tensor a vector of the type that "
    "it is to return";

std::mutex installation_mutex;
thread_local Observer* current_observer = nullptr;

// These kernels trust their caller, and read or write past a tensor of another shape.
void check_trusted_shapes(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  const auto& [name, overload] = op.operator_name();
  if (overload == "input" && (name == "aten::lstm" || name == "aten::gru" ||
                              name == "aten::rnn_tanh" || name == "aten::rnn_relu")) {
    const at::Tensor& input = arguments[0].toTensor();
    const int64_t batch = input.size(arguments[8].toBool() ? 0 : 1);
    const int64_t layers = arguments[4].toInt() * (arguments[7].toBool() ? 2 : 1);
    const std::vector<at::Tensor> weights = tensors_within(arguments[2]);
    TORCH_CHECK(input.size(-1) == weights.at(0).size(1), name, " got inputs of another width");
    int64_t width = weights.at(1).size(1);
    for (const at::Tensor& state : tensors_within(arguments[1])) {
      TORCH_CHECK(state.sizes() == at::IntArrayRef({layers, batch, width}), name,
                  " got a state of shape ", state.sizes(), " for a batch of ", batch);
      width = weights.at(1).size(0) / 4; // Of an LSTM's cell.
    }
  } else if (name == "aten::scaled_dot_product_attention") {
    TORCH_CHECK(arguments[1].toTensor().size(-2) == arguments[2].toTensor().size(-2), name,
                " got keys and values of different lengths");
  }
}

bool takes_shape_from_values(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  const std::string& name = op.operator_name().name;
  if (name == "aten::index") {
    return std::ranges::any_of(tensors_within(arguments[1]),
                               [](const at::Tensor& index) { return index.element_size() == 1; });
  }
  if (name == "aten::one_hot") {
    return arguments[1].toInt() < 0;
  }
  if (name == "aten::repeat_interleave") {
    return op.operator_name().overload_name != "self_int" && arguments.back().isNone();
  }
  if (name == "aten::where") {
    return arguments.size() == 1;
  }
  return name == "aten::_pack_padded_sequence" || name == "aten::nonzero_numpy" ||
         (op.hasTag(at::Tag::dynamic_output_shape) && name != "aten::linalg_lstsq");
}

} // namespace

Observer::Installation::Installation()
    : turn_(installation_mutex), library_(torch::Library::IMPL, "_", kObserverKey, __FILE__, 0) {
  library_.fallback(torch::CppFunction::makeFromBoxedFunction<&Observer::intercept>());
}

c10::IValue Observer::watching(const std::function<c10::IValue()>& work) {
  current_observer = this;
  const c10::impl::IncludeDispatchKeyGuard observed(kObserverKey);
  const auto end = c10::make_scope_exit([] { current_observer = nullptr; });
  c10::IValue output = work();
  if (has_thrown_) { // The tracer stops for good in an operation that throws.
    throw LeftTheScript("it catches the error of a tensor operation. Test for the condition "
                        "instead, or call reshape() in place of view()");
  }
  if (writes_.finds_stale(tensors_within(output))) {
    throw LeftTheScript(kUnseenWrite);
  }
  return output;
}

void Observer::intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                         torch::jit::Stack* stack) {
  keys = keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kObserverKey);
  if (current_observer == nullptr) { // A thread that has inherited the key.
    op.redispatchBoxed(keys, stack);
    return;
  }
  Observer& self = *current_observer;
  const auto leave = c10::make_scope_exit([&] { --self.depth_; });
  if (self.depth_++ == 0) {
    const bool had_thrown = std::exchange(self.has_thrown_, true);
    self.run_outermost(op, keys, *stack);
    self.has_thrown_ = had_thrown;
  } else {
    self.run(op, keys, *stack);
  }
}

void Observer::run_outermost(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                             torch::jit::Stack& stack) {
  operations_.push_back(c10::Symbol::fromQualString(op.operator_name().name));
  if (rehearsal_ != nullptr) {
    rehearsal_->follow(operations_.back());
  }
  const std::vector<c10::IValue> arguments =
      torch::jit::last(stack, op.schema().arguments().size()).vec();
  check_trusted_shapes(op, arguments);
  if (audit_ != nullptr) {
    audit_->before(op, arguments);
  }
  const std::vector<at::Tensor> operands = tensors_within(arguments);
  const bool is_stale = writes_.finds_stale(operands);
  // torch::tensor fills memory and calls `to`. Unless that converts, it returns a copy that becomes
  // a constant.
  if (is_stale && operations_.back() != c10::aten::to) {
    throw LeftTheScript(kUnseenWrite);
  }
  for (const at::Tensor& argument : operands) {
    const c10::impl::ExcludeDispatchKeyGuard unobserved(kObserverKey);
    constants_.introduce(argument);
  }
  if (op.operator_name().name == "aten::equal" && may_be_attention_inputs(arguments)) {
    // Attention asks only to save a product, so "no" is always safe. The audit sees who asked.
    torch::jit::drop(stack, 2);
    stack.emplace_back(arguments[0].toTensor().is_same(arguments[1].toTensor()));
  } else {
    run(op, keys, stack);
  }
  const auto results = torch::jit::last(stack, op.schema().returns().size());
  writes_.watch(operands, tensors_within(results), is_stale);
  if (takes_shape_from_values(op, arguments)) {
    std::string shapes;
    for (const at::Tensor& result : tensors_within(results)) {
      shapes += c10::str(result.sizes());
    }
    if (audit_ == nullptr || audit_->depends_on_inputs(arguments)) {
      shapes_from_values_.emplace_back(op.operator_name().name, shapes);
    } else {
      shapes_from_values_.emplace_back();
    }
  }
  if (audit_ != nullptr) {
    audit_->after(op, arguments, results);
  }
}

void Observer::run(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                   torch::jit::Stack& stack) {
  if (rehearsal_ != nullptr) {
    rehearsal_->run(op, keys, stack);
    return;
  }
  const c10::FunctionSchema& schema = op.schema();
  double per_entry = kWorkOfAnEntry;
  for (const at::Tensor& argument :
       tensors_within(torch::jit::last(stack, schema.arguments().size()))) {
    if (argument.requires_grad()) { // A weight, which is roughly square.
      per_entry = std::max(per_entry, std::sqrt(static_cast<double>(argument.numel())));
    }
  }
  if (op.operator_name().name == "aten::scaled_dot_product_attention") { // It hides its scores.
    const at::Tensor keys = torch::jit::last(stack, schema.arguments().size())[1].toTensor();
    per_entry += 8 * static_cast<double>(keys.size(-2));
  }
  const double earlier = work_;
  op.redispatchBoxed(keys, &stack);
  double own = 0;
  const auto results = torch::jit::last(stack, schema.returns().size());
  for (size_t i = 0; i < results.size(); ++i) {
    const c10::AliasInfo* alias = schema.returns()[i].alias_info();
    if (results[i].isTensor() && (alias == nullptr || alias->isWrite())) {
      own += per_entry * static_cast<double>(results[i].toTensor().numel());
    }
  }
  work_ = std::max(work_, earlier + own) + kWorkOfACall; // The calls inside did the same work.
}

} // namespace liestack::detail
