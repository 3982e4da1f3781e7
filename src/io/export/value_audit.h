#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <map>
#include <set>

namespace c10 {
class OperatorHandle;
} // namespace c10

namespace liestack::detail {

/// Finds C++ code that reads a value which depends on the inputs, for a trace would hold that value
/// as a constant. It follows which memory depends on them, and refuses operations that turn it into
/// a number. Between operations it can take that memory away, so that `data_ptr` throws too.
class ValueAudit {
 public:
  /// Whether it also takes the memory away.
  enum class Reach : uint8_t { Operations, Memory };

  explicit ValueAudit(Reach reach) : reach_(reach) {}
  ValueAudit(const ValueAudit&) = delete;
  ValueAudit& operator=(const ValueAudit&) = delete;
  ~ValueAudit() { reveal_all(); }

  void begin(const std::vector<at::Tensor>& inputs);
  void before(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments);
  void after(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments,
             c10::ArrayRef<c10::IValue> results);
  void end(const c10::IValue& output);

  /// Between `before` and `after`: whether any of `arguments` depends on the inputs.
  [[nodiscard]] bool depends_on_inputs(c10::ArrayRef<c10::IValue> arguments) const;

  /// The read that was refused, if an operation made it.
  [[nodiscard]] const std::string& finding() const { return finding_; }

 private:
  using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

  [[noreturn]] void refuse(std::string finding);
  void reveal(c10::ArrayRef<c10::IValue> values);
  const std::vector<WeakTensor>& remember(const at::Tensor& tensor);
  void hide(const at::Tensor& tensor);
  void reveal_all();

  Reach reach_;
  std::set<const void*> dependent_, batch_sizes_;

  /// The tensors on some memory, which is held so that its address is not used again. They are not
  /// held, since torch's factories copy a result that has another owner, and the tracer loses it.
  struct Views {
    c10::Storage memory;
    std::vector<WeakTensor> tensors;
  };
  std::map<const void*, Views> seen_;
  std::map<c10::TensorImpl*, std::pair<WeakTensor, c10::Storage>> hidden_;

  /// The width of two tensors that were compared, until the next operation shows why.
  int64_t compared_width_ = 0;
  std::string finding_;
};

/// Whether these arguments of `torch::equal` could be those of LibTorch's attention.
inline bool may_be_attention_inputs(c10::ArrayRef<c10::IValue> arguments) {
  return arguments[0].toTensor().dim() == 3 && arguments[0].toTensor().is_floating_point();
}

} // namespace liestack::detail
