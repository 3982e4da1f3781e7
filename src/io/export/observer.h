#pragma once

#include "io/export/constants.h"
#include "io/export/rehearsal.h"
#include "io/export/value_audit.h"
#include "io/export/write_watch.h"

#include <torch/library.h>

#include <mutex>

namespace liestack::detail {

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

  /// With an `audit`, the run is also refused if it reads a value. With a `rehearsal`, that carries
  /// out the operations.
  Observer(Constants& constants, ValueAudit* audit, Rehearsal* rehearsal)
      : constants_(constants), audit_(audit), rehearsal_(rehearsal) {}

  c10::IValue watching(const std::function<c10::IValue()>& work);

  /// The cost of the run, in multiplications. It is counted, not timed, so that an export gives the
  /// same file every time.
  [[nodiscard]] double work() const { return work_; }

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
  ValueAudit* audit_;
  Rehearsal* rehearsal_;
  WriteWatch writes_;
  int depth_ = 0;
  bool has_thrown_ = false;
  std::vector<c10::Symbol> operations_;
  double work_ = 0;
  std::vector<std::pair<std::string, std::string>> shapes_from_values_;
};

} // namespace liestack::detail
