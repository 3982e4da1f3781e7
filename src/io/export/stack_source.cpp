#include "io/export/script_module.h"
#include "liestack/io/torchscript.h"
#include "nn/dense_math.h"
#include "support/float_types.h"
#include "support/shortest_text.h"

namespace liestack {
namespace {

// The TorchScript for `DenseImpl::forward`, whose tensors are named `prefix`_weight and so on.
std::string source_of(const Dense& layer, const std::string& prefix) {
  std::string source;
  const auto assign = [&](const std::string& value) { source += c10::str("  x = ", value, "\n"); };
  if (layer->categories > 0) {
    source += c10::str("  hot = x.unsqueeze(-1) == torch.arange(", layer->categories,
                       ", device=x.device)\n");
    source += detail::requirement("bool(hot.any(-1).all())", "each state",
                                  c10::str("a whole number from 0 to ", layer->categories - 1),
                                  "float(x[~hot.any(-1)][0])");
    assign(c10::str("hot.flatten(-2).type_as(self.", prefix, "_weight)"));
  }
  if (layer->input_scaling.defined()) {
    assign(
        c10::str("(x - self.", prefix, "_input_scaling[0]) / self.", prefix, "_input_scaling[1]"));
  }
  const Activation inverted = layer->input_activation;
  if (detail::is_bounded(inverted)) {
    const double margin = detail::epsilon(layer->weight.scalar_type()); // As in `deactivate`.
    const bool is_sigmoid = inverted == Activation::Sigmoid;
    assign(c10::str("torch.clamp(x, ", detail::shortest_text(is_sigmoid ? margin : margin - 1),
                    ", ", detail::shortest_text(1 - margin), ")"));
    if (is_sigmoid) {
      assign("torch.logit(x)");
    } else { // ONNX's exporter has no atanh. Half precision would round each logarithm.
      source += layer->weight.element_size() < 4 ? "  wide = x.float()\n" : "  wide = x\n";
      assign("((torch.log1p(wide) - torch.log1p(-wide)) * 0.5).type_as(x)");
    }
    const std::string largest = detail::shortest_text(detail::kLargestInverse);
    assign(c10::str("torch.clamp(x, -", largest, ", ", largest, ")"));
  }
  if (layer->centre.defined()) {
    assign(c10::str("x - self.", prefix, "_centre"));
  }
  if (layer->gain.defined()) {
    assign(c10::str("torch.linear(x, self.", prefix, "_weight)"));
    assign(c10::str("torch.addcmul(self.", prefix, "_bias, x, self.", prefix, "_gain)"));
  } else {
    assign(c10::str("torch.linear(x, self.", prefix, "_weight, self.", prefix, "_bias)"));
  }
  if (const int64_t paired = layer->outputs() / 2 * 2; layer->activation == Activation::MaxMin) {
    source += c10::str("  a, b = x[..., 0:", paired, ":2], x[..., 1:", paired, ":2]\n");
    source += "  pairs = torch.stack([torch.maximum(a, b), torch.minimum(a, b)], -1).flatten(-2)\n";
    assign(paired == layer->outputs() ? "pairs" : "torch.cat([pairs, x[..., -1:]], -1)");
  } else if (layer->activation != Activation::Identity) {
    assign(c10::str("torch.", name_of(layer->activation), "(x)"));
  }
  if (layer->output_scaling.defined()) {
    assign(c10::str("torch.addcmul(self.", prefix, "_output_scaling[0], x, self.", prefix,
                    "_output_scaling[1])"));
  }
  return source;
}

} // namespace

void export_torchscript(const Stack& stack, const std::filesystem::path& path) {
  torch::jit::Module module =
      detail::make_script_module("Stack", std::make_shared<torch::jit::CompilationUnit>());
  std::string encoder;
  std::string rest;
  for (size_t i = 0; i < stack->layers().size(); ++i) {
    const Dense& layer = stack->layers()[i];
    const std::string prefix = c10::str("layer", i);
    for (const auto& item : layer->named_parameters()) {
      module.register_parameter(prefix + "_" + item.key(), item.value(), /*is_buffer=*/false);
    }
    for (const auto& item : layer->named_buffers()) {
      module.register_buffer(prefix + "_" + item.key(), item.value());
    }
    (i < stack->depth() ? encoder : rest) += source_of(layer, prefix);
  }
  // Without the check, a width of 1 would broadcast against the centre.
  const auto define = [&](const char* method, const Dense& first, const std::string& body) {
    const std::string width = std::to_string(first->inputs());
    module.define(
        c10::str("def ", method, "(self, x: Tensor) -> Tensor:\n",
                 detail::requirement("x.dim() > 0", "the number of dimensions of the input",
                                     "at least 1", "x.dim()"),
                 detail::requirement("x.size(-1) == " + width, "the last dimension of the input",
                                     width, "x.size(-1)"),
                 body, "  return x\n"));
  };
  define("encode", stack->layers().front(), encoder);
  define("forward", stack->layers().front(), encoder + rest);
  if (stack->kind() == StackKind::Autoencoder) {
    define("decode", stack->layers()[stack->depth()], rest);
  }
  detail::write_script_module(module, path);
}

} // namespace liestack
