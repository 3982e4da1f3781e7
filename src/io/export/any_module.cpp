// The export of any module, step by step. docs/export.md describes the method.
#include "io/export/guards.h"
#include "io/export/requests.h"
#include "io/export/script_module.h"
#include "io/export/survey.h"
#include "io/export/value_checks.h"

#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/passes/dead_code_elimination.h>

namespace liestack::detail {
namespace {

std::vector<torch::jit::Value*> argument_tensors(torch::jit::Graph& graph) {
  std::vector<torch::jit::Value*> values = graph.inputs().vec();
  for (torch::jit::Node* node : graph.nodes()) {
    values.insert(values.end(), node->outputs().begin(), node->outputs().end());
  }
  std::erase_if(values, [](const torch::jit::Value* value) {
    return !is_argument(value) || value->type()->kind() != c10::TypeKind::TensorType;
  });
  return values;
}

// A tensor that C++ made on an input's device is made wherever that input is when the file runs.
void follow_devices_of_inputs(torch::jit::Graph& graph) {
  const std::vector<torch::jit::Value*> inputs = argument_tensors(graph);
  for (torch::jit::Node* node : std::vector(graph.nodes().begin(), graph.nodes().end())) {
    if (node->kind() != c10::prim::Constant) {
      continue;
    }
    const c10::IValue constant = torch::jit::toIValue(node->output()).value_or(c10::IValue());
    if (!constant.isDevice() && (!constant.isTensor() || constant.toTensor().is_cpu())) {
      continue;
    }
    const at::Device device =
        constant.isDevice() ? constant.toDevice() : constant.toTensor().device();
    const auto anchor = std::ranges::find_if(inputs, [&](const torch::jit::Value* input) {
      const auto held = input->type()->expectRef<c10::TensorType>().device();
      return held && held->type() == device.type() && input->node()->isBefore(node);
    });
    if (anchor != inputs.end()) {
      const torch::jit::WithInsertPoint there(node);
      torch::jit::Value* where = graph.insert(c10::prim::device, {*anchor});
      node->output()->replaceAllUsesWith(
          constant.isDevice() ? where
                              : graph.insert(c10::aten::to, {constant.toTensor().cpu(), where}));
    }
  }
}

// The traces were of contiguous inputs, on which C++ skips `contiguous()` before a `view`.
void make_inputs_contiguous(torch::jit::Graph& graph) {
  for (torch::jit::Value* input : argument_tensors(graph)) {
    const bool is_first = input->node() == graph.param_node();
    const torch::jit::WithInsertPoint there(is_first ? *graph.nodes().begin()
                                                     : input->node()->next());
    torch::jit::Value* contiguous = graph.insert(c10::aten::contiguous, {input});
    input->replaceAllUsesAfterNodeWith(contiguous->node(), contiguous);
  }
}

// C++ may give a pooling or a convolution one number for all sides, and no stride for the kernel's
// size. ONNX's exporter reads neither.
void spell_out_windows(torch::jit::Graph& graph) {
  for (torch::jit::Node* node : graph.nodes()) {
    const std::string_view name = node->kind().toUnqualString();
    const bool pools = name.starts_with("max_pool") || name.starts_with("avg_pool");
    if (!pools && name != "_convolution") {
      continue;
    }
    const size_t sides =
        pools ? node->schema().arguments()[1].N().value_or(1)
              : node->output()->type()->expectRef<c10::TensorType>().dim().value_or(3) - 2;
    for (size_t i = 1; i < node->inputs().size(); ++i) {
      torch::jit::Node* list = node->input(i)->node();
      if (list->kind() == c10::prim::ListConstruct && list->inputs().empty() && pools) {
        node->replaceInput(i, node->input(1));
      } else if (list->kind() == c10::prim::ListConstruct) {
        while (!list->inputs().empty() && list->inputs().size() < sides) {
          list->addInput(list->input(0));
        }
      }
    }
  }
}

} // namespace

std::string export_traced(torch::nn::Module& module, const BoxedForward& forward,
                          const std::vector<c10::IValue>& example,
                          const std::filesystem::path& path, const ExportOptions& options) {
  Subject subject(module, forward, example);
  const Requests requests(subject.inputs(), options);
  const bool shapes_follow_values = check_values_stay_in_tensors(subject);
  Survey found = survey(subject, requests.with_ends(find_axes(subject, requests.pinned())),
                        shapes_follow_values);
  AcceptedForms forms = find_forms(subject, found.region);
  if (!found.pattern.suits_float64()) {
    std::erase(forms.other_float_types, at::kDouble);
  }
  requests.widen_where_trusted(found.region);

  const Graph graph = std::move(found.pattern).into_graph();
  follow_devices_of_inputs(*graph);
  make_inputs_contiguous(*graph);
  spell_out_windows(*graph);
  std::string rules = add_guards(*graph, subject.inputs(), found.region, forms);
  torch::jit::EliminateDeadCode(graph);
  for (size_t i = 1; i < graph->inputs().size(); ++i) {
    graph->inputs()[i]->setDebugName(c10::str("input", i - 1));
  }
  const torch::jit::Module& script = subject.script_module();
  script.type()->addMethod(script._ivalue()->compilation_unit()->create_function(
      script.type()->annotation_str() + ".forward", graph));

  torch::jit::Module file = reloaded(script);
  for (const Shape& shape : found.safe_shapes) {
    for (const Values values : {Values::Given, Values::Random}) {
      if (subject.probe(shape, values).graph) {
        const std::string fault = subject.difference(file, shape, values);
        TORCH_CHECK(fault.empty(), "the trace does not match the module at the sizes ",
                    at::IntArrayRef(shape), ": ", fault, ". Nothing was written");
      }
    }
  }
  write_script_module(script, path);
  return rules;
}

} // namespace liestack::detail
