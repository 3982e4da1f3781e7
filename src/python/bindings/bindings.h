#pragma once

#include <pybind11/functional.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

/// The extension `liestack._core`. liestack/_core.pyi has its signatures.
namespace liestack::python {

namespace py = pybind11;

using WithoutGil = py::call_guard<py::gil_scoped_release>;

/// Raises `thrown` as PyTorch would, and so not as a `liestack.Error`.
[[noreturn]] void raise_as_torchs(const std::exception_ptr& thrown);

void bind_tags(py::module_& module);
void bind_optimizers(py::module_& module);
void bind_models(py::module_& module);
void bind_networks(py::module_& module);

} // namespace liestack::python
