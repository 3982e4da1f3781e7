#pragma once

#include "io/export/constants.h"
#include "io/export/value_audit.h"

#include <torch/library.h>

#include <mutex>

namespace liestack::detail {

/// Thrown to end a run that has reached `Observer::operation_limit`.
struct OperationLimitReached : std::exception {};

/// Sees every tensor operation of this thread, before the tracer does, while `watching` runs.
class Observer {
 public:
  /// What lets observers work. One lives at a time, for the length of an export.
  class Installation {
   public:
    Installation();

   private:
    std::scoped_lock<std::mutex> turn_;
    torch::Library library_;
  };

  /// With an `audit`, the run is also refused if it reads a value.
  Observer(Constants& constants, int64_t operation_limit, ValueAudit* audit = nullptr)
      : constants_(constants), operation_limit_(operation_limit), audit_(audit) {}

  c10::IValue watching(const std::function<c10::IValue()>& work);

  /// How many operations the caller had issued when their work passed that of a quick run, if it
  /// did. Work is counted, not timed, so that an export gives the same file every time.
  [[nodiscard]] std::optional<int64_t> affordable_operations() const { return affordable_; }

  /// The names of the operations that the caller has issued.
  [[nodiscard]] const std::vector<c10::Symbol>& operations() const { return operations_; }

  /// The operations whose result has a shape that depends on values, each with that shape.
  [[nodiscard]] const std::vector<std::pair<std::string, std::string>>& shapes_from_values() const {
    return shapes_from_values_;
  }

 private:
  static void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                        torch::jit::Stack* stack);
  void run_outermost(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                     torch::jit::Stack& stack);
  void run(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack& stack);

  Constants& constants_;
  int64_t operation_limit_;
  ValueAudit* audit_;
  int depth_ = 0;
  std::vector<c10::Symbol> operations_;
  double work_ = 0;
  std::optional<int64_t> affordable_;
  std::vector<std::pair<std::string, std::string>> shapes_from_values_;
};

} // namespace liestack::detail
