#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <map>
#include <span>

namespace liestack::detail {

/// The entries that a rehearsal lets a tensor have: as many as a double counts exactly.
constexpr int64_t kLargestTensor = int64_t{1} << 53;

/// Ends a rehearsal that cannot tell what the module would do.
struct CannotRehearse : std::exception {};

/// Ends a rehearsal in which the module has left the operations or the types of its example, or any
/// run in which it has done what a trace cannot follow.
struct LeftTheScript : std::exception {
  explicit LeftTheScript(const char* its_cause = "") : cause(its_cause) {}

  /// For the user, if it can happen on the example.
  const char* cause;
};

/// A run on hollow inputs. The module's C++ runs as ever and is traced as ever, but an operation
/// only works out the shapes of its results, so the cost does not grow with the sizes.
class Rehearsal {
 public:
  /// The kernels by which operations come back to a rehearsal, once the tracer has recorded them.
  using Hooks = std::map<const void*, c10::RegistrationHandleRAII>;

  /// `script` has the operations that the module issued on its example. With a `float_type`,
  /// weights count as converted to it wherever they meet a hollow tensor.
  Rehearsal(Hooks& hooks, std::span<const c10::Symbol> script,
            std::optional<at::ScalarType> float_type)
      : hooks_(hooks), script_(script), float_type_(float_type) {}

  /// To be told of each operation that the module itself issues, before it is `run`.
  void follow(c10::Symbol operation);

  /// Stands in for `op.redispatchBoxed`, at every depth.
  void run(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack& stack);

 private:
  /// What the operations inside the current one work on.
  enum class Within : uint8_t { Module, MetaTensors, RealTensors };

  static void return_from_tracer(const c10::OperatorHandle& op, torch::jit::Stack* stack);
  void run_untraced(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                    torch::jit::Stack& stack);
  void run_on_meta_tensors(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                           torch::jit::Stack& stack);

  Hooks& hooks_;
  std::span<const c10::Symbol> script_;
  std::optional<at::ScalarType> float_type_;
  bool is_on_script_ = true;
  Within within_ = Within::Module;
  c10::DispatchKeySet keys_below_tracer_;
};

} // namespace liestack::detail
