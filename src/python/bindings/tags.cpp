#include "bindings/bindings.h"
#include "liestack/stiefel/geometry.h"
#include "nn/tagging/layer_weights.h"
#include "stiefel/tag/drift_watch.h"
#include "stiefel/tag/tag_storage.h"

#include <torch/csrc/autograd/variable.h>

namespace liestack::python {

void bind_tags(py::module_& module) {
  using detail::LayerKind;
  py::enum_<LayerKind>(module, "LayerKind", py::module_local())
      .value("OTHER", LayerKind::Other)
      .value("LINEAR", LayerKind::Linear)
      .value("CONVOLUTION", LayerKind::Convolution)
      .value("TRANSPOSED_CONVOLUTION", LayerKind::TransposedConvolution)
      .value("RECURRENT", LayerKind::Recurrent)
      .value("ATTENTION", LayerKind::Attention);

  using Listed = std::tuple<std::string, at::Tensor, LayerKind, int64_t>;
  using Filter = std::function<bool(const std::string&, const at::Tensor&)>;
  module.def(
      "tag_weights",
      [](const std::vector<Listed>& listed, bool has_lengths, const Filter& filter) {
        std::vector<detail::LayerParameter> parameters;
        parameters.reserve(listed.size());
        for (const auto& [name, value, kind, blocks] : listed) {
          parameters.push_back({name, value, kind, blocks});
        }
        return detail::tag_weights(parameters, has_lengths, filter);
      },
      WithoutGil());
  module.def(
      "tag",
      [](const at::Tensor& weight, bool has_lengths, std::optional<int64_t> stack,
         std::optional<int64_t> determinant) {
        const auto options = OrthonormalOptions().stack(stack).determinant(determinant);
        has_lengths ? make_orthogonal(weight, options) : make_orthonormal(weight, options);
      },
      WithoutGil());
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
