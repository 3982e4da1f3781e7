#include "bindings/bindings.h"
#include "liestack/stiefel/geometry.h"
#include "nn/tagging/layer_weights.h"
#include "step/lost_tags.h"
#include "stiefel/tag/drift_watch.h"
#include "stiefel/tag/tag_storage.h"

#include <torch/csrc/autograd/variable.h>

namespace liestack::python {

void bind_tags(py::module_& module) {
  using detail::LayerKind;
  py::enum_<LayerKind>(module, "LayerKind", py::module_local())
      .value("UNKNOWN", LayerKind::Unknown)
      .value("UNKNOWN_TRANSPOSED", LayerKind::UnknownTransposed)
      .value("LEFT_ALONE", LayerKind::LeftAlone)
      .value("ORTHONORMAL_FACTORS", LayerKind::OrthonormalFactors)
      .value("BILINEAR", LayerKind::Bilinear)
      .value("LINEAR", LayerKind::Linear)
      .value("CONVOLUTION", LayerKind::Convolution)
      .value("TRANSPOSED_CONVOLUTION", LayerKind::TransposedConvolution)
      .value("RECURRENT", LayerKind::Recurrent)
      .value("ATTENTION", LayerKind::Attention);

  using detail::Tagging;
  using Stack = std::variant<std::optional<int64_t>, std::vector<int64_t>>;
  py::class_<Tagging>(module, "Tagging", py::module_local())
      .def(py::init([](const at::Tensor& weight, bool has_lengths, const Stack& stack,
                       std::optional<bool> transposed, std::optional<int64_t> determinant) {
        auto options = OrthonormalOptions().transposed(transposed).determinant(determinant);
        std::visit([&](const auto& held) { options.stack(held); }, stack);
        return Tagging::of(weight, options, has_lengths);
      }))
      .def_readwrite("weight", &Tagging::weight)
      .def_readonly("name", &Tagging::name)
      .def("check", &Tagging::check, WithoutGil())
      .def("move", &Tagging::move, WithoutGil())
      .def("tag", &Tagging::tag);

  using Listed = std::tuple<std::string, at::Tensor, LayerKind, int64_t>;
  using Filter = std::function<bool(const std::string&, const at::Tensor&)>;
  module.def("choose_taggings", [](const std::vector<Listed>& listed, bool has_lengths,
                                   const Filter& filter) {
    std::vector<detail::LayerParameter> parameters;
    parameters.reserve(listed.size());
    for (const auto& [name, value, kind, blocks] : listed) {
      parameters.push_back({name, value, kind, blocks});
    }
    const auto [taggings, warning] = detail::choose_taggings(parameters, has_lengths, filter);
    return std::pair(taggings, warning);
  });
  module.def("is_stack_of_slices", [](const at::Tensor& weight) {
    const detail::Constraint constraint = detail::constraint_of(weight);
    return weight.dim() == 3 && weight.size(0) > 1 && constraint.matrices == weight.size(0) &&
           (constraint.arrangement == detail::Arrangement::Slices ||
            constraint.arrangement == detail::Arrangement::Columns);
  });
  // `held` is all of `weight`, or some of its slices.
  module.def("lend_tag", [](const at::Tensor& weight, const at::Tensor& held) {
    detail::Constraint constraint = detail::constraint_of(weight);
    if (held.sizes() != weight.sizes()) {
      constraint.matrices = held.dim() == weight.dim() ? held.size(0) : 1;
    }
    detail::set_constraint(held, constraint);
    detail::offer_label(held, detail::label_of(weight));
  });
  module.def("refuse_if_lost", [](const at::Tensor& values, size_t group, size_t index) {
    detail::refuse_lost_tags({{values, group, index}}, /*has_marks=*/false);
  });
  module.def("untag", py::overload_cast<const at::Tensor&>(untag_orthonormal));
  module.def("constraint_of", [](const at::Tensor& weight) {
    const detail::Constraint constraint = detail::constraint_of(weight);
    return constraint ? text_of(constraint) : "";
  });
  module.def("copy_tags", copy_orthonormal_tags);
  module.def("read_tag", [](const at::Tensor& weight) { return weight.name(); });
  module.def("write_tag", [](const at::Tensor& weight, const std::string& tag) {
    torch::autograd::impl::set_name(weight, tag);
    detail::record_as_on_manifold(weight);
  });
  module.def("is_tagged_orthonormal", is_tagged_orthonormal);
  module.def("is_tagged_orthogonal", is_tagged_orthogonal);
  module.def("orthogonality_error", orthogonality_error, WithoutGil());
  module.def("project_tangent", project_tangent, py::arg("x"), py::arg("v"), WithoutGil());
  module.def("riemannian_gradient", riemannian_gradient, py::arg("x"), py::arg("g"), WithoutGil());
  module.def("geodesic", geodesic, py::arg("x"), py::arg("v"), WithoutGil());
  module.def("nearest_orthonormal", nearest_orthonormal, py::arg("matrix"), WithoutGil());
}

} // namespace liestack::python
