#include "io/export/guards.h"

#include "io/export/script_module.h"

#include <torch/jit.h>

namespace liestack::detail {
namespace {

// The TorchScript expression of each tensor within `value`, which is called `name`.
void add_expressions(const c10::IValue& value, const std::string& name,
                     std::vector<std::string>& expressions) {
  if (value.isTensor()) {
    expressions.push_back(name);
    return;
  }
  const auto elements =
      value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef();
  for (size_t i = 0; i < elements.size(); ++i) {
    add_expressions(elements[i], c10::str(name, "[", i, "]"), expressions);
  }
}

class GuardWriter {
 public:
  GuardWriter(const SampleInputs& inputs, const Region& region, const AcceptedForms& forms)
      : inputs_(inputs) {
    const std::vector<Axis>& axes = region.axes;
    std::vector<std::string> parameters;
    for (const c10::IValue& argument : inputs.arguments()) {
      const std::string name = c10::str("input", parameters.size());
      add_expressions(argument, name, tensors_);
      parameters.push_back(c10::str(name, ": ", argument.type()->annotation_str()));
    }
    source = c10::str("def check(", c10::Join(", ", parameters), ") -> None:\n");
    for (size_t input = 0; input < tensors_.size(); ++input) {
      require_form(input, forms);
    }
    for (size_t index = 0; index < inputs.shape().size(); ++index) {
      const auto leads = [&](const Axis& axis) { return axis.dimensions.front() == index; };
      if (const auto axis = std::ranges::find_if(axes, leads); axis != axes.end()) {
        require_within(*axis);
      } else {
        require_following(index, axes);
      }
    }
    for (const auto& [first, second, most] : region.sum_limits) {
      const std::array indices{axes[first].dimensions.front(), axes[second].dimensions.front()};
      const std::string sum = size(indices[0]) + " + " + size(indices[1]);
      require(c10::str(sum, " <= ", most), title(indices[0]) + " plus " + title(indices[1]),
              c10::str("at most ", most), sum);
    }
  }

  std::string source, rules;

 private:
  [[nodiscard]] std::string size(size_t index) const {
    const auto [input, dimension] = inputs_.places()[index];
    return c10::str(tensors_[input], ".size(", dimension, ")");
  }

  [[nodiscard]] std::string title(size_t index) const {
    const auto [input, dimension] = inputs_.places()[index];
    return c10::str("dimension ", dimension, " of input ", input);
  }

  void require(const std::string& condition, const std::string& subject, const std::string& rule,
               const std::string& value) {
    source += requirement(condition, subject, rule, value);
    rules += c10::str(subject, " must be ", rule, "\n");
  }

  void require_size(size_t index, const std::string& condition, const std::string& rule) {
    require(condition, title(index), rule, size(index));
  }

  // C++ may have branched on the number of dimensions, the type or the strides.
  void require_form(size_t input, const AcceptedForms& forms) {
    const at::Tensor& example = inputs_.tensors()[input];
    const std::string& tensor = tensors_[input];
    source += requirement(c10::str(tensor, ".dim() == ", example.dim()),
                          c10::str("the number of dimensions of input ", input),
                          std::to_string(example.dim()), tensor + ".dim()");
    require_type(input, example.is_floating_point() ? forms.other_float_types
                                                    : std::vector<at::ScalarType>());
    if (forms.must_be_contiguous[input]) {
      require(tensor + ".is_contiguous()", c10::str("input ", input), "contiguous",
              "'other strides. The module looks at them: pass its contiguous()'");
    }
    if (forms.must_have_no_offset[input]) {
      require(tensor + ".storage_offset() == 0", c10::str("the storage offset of input ", input),
              "0", "'another. The module looks at it: pass its clone()'");
    }
  }

  void require_type(size_t input, std::vector<at::ScalarType> types) {
    const std::vector<at::Tensor>& examples = inputs_.tensors();
    const size_t first_float =
        std::ranges::find_if(examples, [](const auto& each) { return each.is_floating_point(); }) -
        examples.begin();
    const std::string subject = c10::str("the type of input ", input);
    if (!types.empty() && input != first_float) {
      source +=
          requirement(c10::str(tensors_[input], ".dtype == ", tensors_[first_float], ".dtype"),
                      subject, c10::str("that of input ", first_float), "'another'");
      return;
    }
    types.insert(types.begin(), examples[input].scalar_type());
    std::vector<std::string> conditions;
    std::vector<std::string> names;
    for (const at::ScalarType type : types) {
      conditions.push_back(c10::str(tensors_[input], ".dtype == ", static_cast<int>(type)));
      names.emplace_back(c10::toString(type));
    }
    source +=
        requirement(c10::Join(" or ", conditions), subject, c10::Join(" or ", names), "'another'");
  }

  void require_within(const Axis& axis) {
    const size_t index = axis.dimensions.front();
    std::string condition = c10::str(size(index), " >= ", axis.least);
    std::string rule = axis.least == axis.most ? std::to_string(axis.most)
                                               : c10::str("from ", axis.least, " to ", axis.most);
    if (axis.step > 1 && axis.least < axis.most) {
      condition +=
          c10::str(" and ", size(index), " % ", axis.step, " == ", axis.example % axis.step);
      rule += c10::str(", in steps of ", axis.step);
    }
    require_size(index, condition, rule);

    std::string value = size(index);
    if (axis.most < axis.limit) {
      const auto [input, dimension] = inputs_.places()[index];
      value = c10::str("str(", value,
                       ") + '. The checks ended there: if the module treats larger sizes alike, "
                       "export it with ExportOptions().trust_up_to(",
                       input, ", ", dimension, ", size)'");
    }
    source += requirement(c10::str(size(index), " <= ", axis.most), title(index), rule, value);
  }

  void require_following(size_t index, const std::vector<Axis>& axes) {
    int64_t rest = inputs_.shape()[index];
    std::vector<std::string> sizes;
    std::vector<std::string> titles;
    for (const Axis& axis : axes) {
      if (std::ranges::count(axis.dimensions, index) > 0) {
        rest -= axis.example;
        sizes.push_back(size(axis.dimensions.front()));
        titles.push_back(title(axis.dimensions.front()));
      }
    }
    if (rest != 0 || sizes.empty()) {
      sizes.push_back(std::to_string(rest));
      titles.push_back(sizes.back());
    }
    require_size(index, c10::str(size(index), " == ", c10::Join(" + ", sizes)),
                 c10::Join(" plus ", titles));
  }

  const SampleInputs& inputs_;
  std::vector<std::string> tensors_;
};

} // namespace

std::string add_guards(torch::jit::Graph& graph, const SampleInputs& inputs, const Region& region,
                       const AcceptedForms& forms) {
  const GuardWriter writer(inputs, region, forms);
  const auto unit = torch::jit::compile(writer.source);
  const torch::jit::WithInsertPoint first(*graph.nodes().begin());
  torch::jit::insertGraph(graph, *torch::jit::toGraphFunction(unit->get_function("check")).graph(),
                          graph.inputs().slice(1));
  return writer.rules;
}

} // namespace liestack::detail
