#include "io/export/subject.h"

#include "io/export/alignment.h"
#include "io/export/nested.h"
#include "io/export/script_module.h"
#include "support/fail.h"
#include "support/float_types.h"

#include <ATen/Context.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/frontend/tracer.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>

namespace liestack::detail {
namespace {

std::string difference_between(const at::Tensor& actual, const at::Tensor& expected) {
  if (actual.sizes() != expected.sizes() || actual.dtype() != expected.dtype()) {
    return c10::str("it gives ", actual.scalar_type(), actual.sizes(), ", not ",
                    expected.scalar_type(), expected.sizes());
  }
  double tolerance = 0;
  if ((expected.is_floating_point() || expected.is_complex()) && expected.numel() > 0) {
    tolerance = std::max(1e-5, 4 * epsilon(expected.scalar_type())) *
                expected.abs().nan_to_num(0, 0).max().item<double>();
  }
  return actual.allclose(expected, 0, tolerance, /*equal_nan=*/true)
             ? ""
             : "its values differ, as when C++ writes to a tensor through data_ptr() or an "
               "accessor";
}

} // namespace

Subject::Subject(torch::nn::Module& module, BoxedForward forward, std::vector<c10::IValue> example)
    : forward_(std::move(forward)), inputs_(std::move(example)), script_module_(mirror(module)),
      modes_{{&module, module.is_training()}} {
  for (const auto& child : module.modules(/*include_self=*/false)) {
    modes_.emplace_back(child.get(), child->is_training());
  }
  for (const at::Tensor& buffer : module.buffers()) {
    if (!buffer.is_inference()) {
      buffers_.emplace_back(buffer, buffer.clone(), buffer._version());
    }
  }
  for (const at::Device device : {at::Device(at::kCPU), inputs_.tensors().front().device()}) {
    const at::Generator& generator = at::globalContext().defaultGenerator(device);
    generators_.emplace_back(generator, generator.get_state());
  }
  module.eval();
}

Subject::~Subject() {
  for (const auto& [each, training] : modes_) {
    each->train(training); // Parents come first, so that each child has the last word.
  }
}

void Subject::restore_state() {
  for (auto& [buffer, saved, version] : buffers_) {
    if (buffer._version() != version) {
      version = buffer.resize_as_(saved).copy_(saved)._version();
    }
  }
  for (auto& [generator, state] : generators_) {
    generator.set_state(state);
  }
}

std::vector<at::Tensor> Subject::run_eagerly(const Shape& shape, Values values) {
  const auto restore = c10::make_scope_exit([&] { restore_state(); });
  std::vector<at::Tensor> outputs = tensors_within(forward_(inputs_.make(shape, values)));
  for (at::Tensor& output : outputs) {
    output = output.clone(); // It may be a buffer.
  }
  return outputs;
}

Probe Subject::trace(const Run& run, ValueAudit* audit) {
  const auto make_inputs = [&] {
    return run.values ? inputs_.make(run.shape, *run.values, run.form)
                      : inputs_.make_hollow(run.shape, run.form);
  };
  std::optional<Rehearsal> rehearsal;
  const auto new_observer = [&](ValueAudit* its_audit) {
    if (!run.values) {
      rehearsal.emplace(hooks_, probe(inputs_.shape()).operations, run.form.float_type);
    }
    return Observer(constants_, its_audit, rehearsal ? &*rehearsal : nullptr);
  };
  if (needs_warm_up_) {
    try {
      new_observer(nullptr).watching([&] { return forward_(make_inputs()); });
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): the next run will tell.
    }
    restore_state();
  }

  Observer observer = new_observer(audit);
  const auto observed_forward = [&](const torch::jit::Stack& arguments) {
    if (audit != nullptr) {
      audit->begin(tensors_within(arguments));
    }
    const c10::IValue output = observer.watching([&] { return forward_(arguments); });
    if (audit != nullptr) {
      audit->end(output);
    }
    return torch::jit::Stack{output};
  };
  Probe result;
  try {
    result.graph = torch::jit::tracer::trace(
                       make_inputs(), observed_forward, [](const at::Tensor&) { return ""; },
                       /*strict=*/false, /*force_outplace=*/false, &script_module_)
                       .first->graph;
    result.outcome = Probe::Outcome::Traced;
  } catch (const CannotRehearse&) {
    result.outcome = Probe::Outcome::Unchecked;
  } catch (const LeftTheScript& left) {
    result.error = left.cause;
    result.outcome = Probe::Outcome::LeftTheScript;
  } catch (const std::exception& error) {
    result.outcome = Probe::Outcome::Threw;
    result.error = first_line(error);
  }
  result.work = observer.work();
  result.operations = observer.operations();
  result.shapes_from_values = observer.shapes_from_values();
  return result;
}

const Probe& Subject::recall_or_trace(const Run& run) {
  auto known = probes_.find(run);
  if (known == probes_.end()) {
    known = probes_.emplace(run, trace(run, nullptr)).first;
    restore_state();
  }
  return known->second;
}

const Probe& Subject::probe(const Shape& shape, Values values, const Form& form) {
  return recall_or_trace({shape, values, form});
}

const Probe& Subject::rehearse(const Shape& shape, const Form& form) {
  static const Probe too_large;
  return inputs_.entries(shape) > kLargestTensor ? too_large
                                                 : recall_or_trace({shape, std::nullopt, form});
}

Probe Subject::audit(ValueAudit::Reach reach) {
  const Shape& shape = inputs_.shape();
  const Probe& first = probe(shape);
  TORCH_CHECK(first.graph, "the module cannot be traced on the example: ", first.error);
  Probe audited;
  std::string finding;
  {
    ValueAudit audit(reach);
    audited = trace({shape, Values::Given, {}}, &audit);
    finding = audit.finding();
  }
  restore_state();
  TORCH_CHECK(audited.graph, "the module reads a value that depends on its inputs, by ",
              finding.empty() ? "data_ptr(), an accessor or printing" : finding,
              ". The file would hold that value as a constant: compute with the tensor itself, as "
              "in x / x.max() or torch::where. Nothing was written");
  // A module that caches by shape, such as a mask, computes it in the first call only.
  if (!align(first.graph, audited.graph)) {
    needs_warm_up_ = true;
    probes_.clear();
  }
  return audited;
}

std::string Subject::difference(torch::jit::Module& file, const Shape& shape, Values values) {
  std::vector<at::Tensor> expected;
  try {
    expected = run_eagerly(shape, values);
  } catch (const c10::Error&) {
    return ""; // Our layers check the range of values, but not while they are traced.
  }
  const auto restore =
      c10::make_scope_exit([&, optimized = torch::jit::getGraphExecutorOptimize()] {
        torch::jit::setGraphExecutorOptimize(optimized);
        restore_state();
      });
  torch::jit::setGraphExecutorOptimize(false);
  std::vector<at::Tensor> actual;
  try {
    actual = tensors_within(file.forward(inputs_.make(shape, values)));
  } catch (const std::exception& error) {
    const std::string text = error.what();
    return "it fails (" + text.substr(text.rfind('\n', text.size() - 2) + 1) + ")";
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::string fault = difference_between(actual.at(i), expected[i]); !fault.empty()) {
      return fault;
    }
  }
  return "";
}

} // namespace liestack::detail
