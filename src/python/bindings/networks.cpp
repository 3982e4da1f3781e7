// The modules of liestack.nn, and the certificates of a user's own network.
#include "bindings/bindings.h"
#include "nn/conv/orthogonal_convolution.h"
#include "nn/lipschitz/chain.h"
#include "nn/lipschitz/max_min.h"

#include <torch/library.h>

namespace liestack::python {
namespace {

using detail::OrthogonalConvolution;
using Maybe = std::optional<at::Tensor>;
using Sizes = std::vector<int64_t>;

at::Tensor or_undefined(const Maybe& tensor) {
  return tensor.value_or(at::Tensor());
}

OrthogonalConvolution::Factors factors_of(const at::Tensor& filters, const Maybe& shifts,
                                          const Maybe& lift) {
  return {filters, or_undefined(shifts), or_undefined(lift)};
}

// Compilers and TorchScript see the modules as these operators, and look through them.
at::Tensor orthogonal_conv(const at::Tensor& input, const at::Tensor& filters, const Maybe& shifts,
                           const Maybe& lift, const Maybe& bias, int64_t inputs, int64_t outputs,
                           Sizes kernel, Sizes stride, Sizes dilation, Sizes padding,
                           int64_t groups, const std::string& mode) {
  return OrthogonalConvolution({inputs, outputs, std::move(kernel), std::move(stride),
                                std::move(dilation), std::move(padding), groups,
                                detail::border_named(mode)})
      .forward(input, factors_of(filters, shifts, lift), or_undefined(bias));
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
TORCH_LIBRARY(liestack, library) {
  library.def("orthogonal_conv", orthogonal_conv);
  library.def("max_min", detail::max_min);
}

void bind_convolution(py::module_& module) {
  py::class_<OrthogonalConvolution, std::shared_ptr<OrthogonalConvolution>>(module, "Convolution",
                                                                            py::module_local())
      .def(py::init([](int64_t inputs, int64_t outputs, Sizes kernel, Sizes stride, Sizes dilation,
                       Sizes padding, int64_t groups, const std::string& mode) {
        return std::make_shared<OrthogonalConvolution>(detail::ConvArguments{
            inputs, outputs, std::move(kernel), std::move(stride), std::move(dilation),
            std::move(padding), groups, detail::border_named(mode)});
      }))
      .def("stacks", &OrthogonalConvolution::stacks)
      .def("ends",
           [](const OrthogonalConvolution& self) {
             return std::pair(self.geometry().before, self.geometry().after);
           })
      .def("new_factors", [](const OrthogonalConvolution& self,
                             const at::Tensor& like) { return self.new_factors(like.options()); })
      .def(
          "kernel",
          [](const OrthogonalConvolution& self, const at::Tensor& filters, const Maybe& shifts,
             const Maybe& lift) { return self.kernel(factors_of(filters, shifts, lift)); },
          WithoutGil())
      .def(
          "forward",
          [](const OrthogonalConvolution& self, const at::Tensor& input, const at::Tensor& filters,
             const Maybe& shifts, const Maybe& lift, const Maybe& bias) {
            return self.forward(input, factors_of(filters, shifts, lift), or_undefined(bias));
          },
          WithoutGil())
      .def("link", [](const std::shared_ptr<OrthogonalConvolution>& self, const at::Tensor& filters,
                      const Maybe& shifts, const Maybe& lift, const Maybe& bias) {
        const auto factors = factors_of(filters, shifts, lift);
        return detail::convolution_link(self->geometry(), [=] { return self->kernel(factors); },
                                        or_undefined(bias), {factors.begin(), factors.end()});
      });
  module.def("max_min", detail::max_min, WithoutGil());
}

void bind_certificates(py::module_& module) {
  using namespace detail;
  py::class_<Link>(module, "Link", py::module_local())
      .def_readwrite("name", &Link::name)
      .def_readwrite("forward", &Link::forward);
  module.def("rearranging_link", rearranging_link)
      .def("identity_link", identity_link)
      .def("max_min_link", max_min_link)
      .def("activation_link", activation_link)
      .def("prelu_link", prelu_link)
      .def("averaging_link", averaging_link)
      .def("batch_norm_link",
           [](const Maybe& weight, const Maybe& bias, const Maybe& mean, const Maybe& variance,
              double eps, bool is_training) {
             return batch_norm_link(or_undefined(weight), or_undefined(bias), or_undefined(mean),
                                    or_undefined(variance), eps, is_training);
           })
      .def("linear_link", [](const at::Tensor& weight,
                             const Maybe& bias) { return linear_link(weight, or_undefined(bias)); })
      .def("convolution_link",
           [](const at::Tensor& weight, const Maybe& bias, const Sizes& stride,
              const Sizes& dilation, int64_t groups, const std::string& mode, const Sizes& padding,
              const Sizes& fixed_ends) {
             ConvGeometry geometry{stride, dilation, groups, border_named(mode), padding, padding};
             if (geometry.border != Border::Zeros) {
               geometry.pad_as_listed(fixed_ends);
             } else if (padding.empty()) {
               geometry.pad_to_keep_size(weight.sizes().slice(2));
             }
             return convolution_link(geometry, [weight] { return weight; }, or_undefined(bias));
           })
      .def("refuse_module", refuse_module)
      .def("check_softplus", check_softplus)
      .def("bound_of_chain", bound_of_chain, WithoutGil())
      .def("radii_of_chain", radii_of_chain, WithoutGil())
      .def("loss_of_chain", loss_of_chain, WithoutGil());
}

} // namespace

void bind_networks(py::module_& module) {
  bind_certificates(module);
  bind_convolution(module);
}

} // namespace liestack::python
