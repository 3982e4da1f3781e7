#pragma once

#include "nn/lipschitz/link.h"

/// The public functions of certificate.h, for the chain of `Link`s of a network from C++ or Python.
namespace liestack::detail {

/// Throws a `NotCertifiableError` for the module of that `name`.
[[noreturn]] void refuse_module(const std::string& name, const std::string& reason);

/// Softplus jumps at its threshold, by less than rounding only if that is torch's 20 or more.
void check_softplus(const std::string& name, double threshold);

/// `parameters` are all of the network's, and give its type and its device.
double bound_of_chain(const Links& chain, const std::vector<at::Tensor>& parameters,
                      const at::Tensor& example);
at::Tensor radii_of_chain(Links chain, const std::vector<at::Tensor>& parameters,
                          const at::Tensor& inputs);
at::Tensor loss_of_chain(Links chain, const at::Tensor& inputs, const at::Tensor& labels,
                         double radius, double softness);

} // namespace liestack::detail
