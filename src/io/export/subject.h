#pragma once

#include "io/export/observer.h"
#include "io/export/sample_inputs.h"
#include "liestack/io/torchscript.h"

#include <torch/csrc/jit/api/module.h>

namespace liestack::detail {

using Graph = std::shared_ptr<torch::jit::Graph>;

/// What came of tracing at one shape.
struct Probe {
  enum class Outcome : uint8_t {
    Traced,
    /// The module threw `error`.
    Threw,
    /// A rehearsal met other operations than the example's, or the trace lost the module.
    LeftTheScript,
    /// Nothing was learnt about the module.
    Unchecked
  };
  Outcome outcome = Outcome::Unchecked;

  /// Null unless it was traced.
  Graph graph;
  std::string error;

  /// As in `Observer`.
  double work = 0;
  std::vector<c10::Symbol> operations;
  std::vector<std::pair<std::string, std::string>> shapes_from_values;
};

/// The module that is being exported. It is in evaluation mode while this lives, and no run leaves
/// a mark on its buffers or on torch's random numbers.
class Subject {
 public:
  Subject(torch::nn::Module& module, BoxedForward forward, std::vector<c10::IValue> example);
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  ~Subject();

  /// Traces the example. Throws if the module fails on it, or reads a value that depends on it.
  Probe audit(ValueAudit::Reach reach);

  /// Traces the module, or recalls how that went.
  const Probe& probe(const Shape& shape, Values values = Values::Given, const Form& form = {});

  /// The same in a `Rehearsal`.
  const Probe& rehearse(const Shape& shape, const Form& form = {});

  /// How `file` differs from the module at a `shape` that both are known to fit; empty if it does
  /// not.
  std::string difference(torch::jit::Module& file, const Shape& shape, Values values);

  [[nodiscard]] const SampleInputs& inputs() const { return inputs_; }
  [[nodiscard]] const torch::jit::Module& script_module() const { return script_module_; }

 private:
  /// A run without values is a rehearsal.
  struct Run {
    Shape shape;
    std::optional<Values> values;
    Form form;

    friend bool operator<(const Run& a, const Run& b) {
      return std::tie(a.shape, a.values, a.form) < std::tie(b.shape, b.values, b.form);
    }
    friend bool operator==(const Run&, const Run&) = default;
  };

  const Probe& recall_or_trace(const Run& run);
  Probe trace(const Run& run, ValueAudit* audit);
  std::vector<at::Tensor> run_eagerly(const Shape& shape, Values values);
  void restore_state();

  BoxedForward forward_;
  SampleInputs inputs_;
  torch::jit::Module script_module_;
  std::vector<std::pair<torch::nn::Module*, bool>> modes_;
  std::vector<std::tuple<at::Tensor, at::Tensor, int64_t>> buffers_;
  std::vector<std::pair<at::Generator, at::Tensor>> generators_;
  std::map<Run, Probe> probes_;
  Constants constants_;
  bool needs_warm_up_ = false;
  Observer::Installation installation_;
  Rehearsal::Hooks hooks_;
  c10::NoGradGuard no_grad_;
};

} // namespace liestack::detail
