#include "bindings/bindings.h"
#include "liestack/support/errors.h"
#include "support/interrupt.h"

#include <torch/csrc/Exceptions.h>

#include <chrono>

namespace liestack::python {
namespace {

// Python runs its signal handlers only when it is asked to. Asking takes the GIL, so do it seldom.
void raise_pending_signals() {
  using Clock = std::chrono::steady_clock;
  static thread_local Clock::time_point last;
  if (Clock::now() - last > std::chrono::milliseconds(50)) {
    const py::gil_scoped_acquire gil;
    last = Clock::now();
    if (PyErr_CheckSignals() != 0) {
      throw py::error_already_set();
    }
  }
}

// The CPU's allocator has no type of error of its own.
bool is_out_of_memory(const c10::Error& error) {
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
         error.msg().find("DefaultCPUAllocator") != std::string::npos;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature.
void translate(std::exception_ptr thrown) {
  const auto raise = [](const char* type, const c10::Error& error) {
    PyErr_SetString(py::module_::import("liestack._errors").attr(type).ptr(), error.msg().c_str());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const NonFiniteGradientError& error) {
    raise("NonFiniteGradientError", error);
  } catch (const DivergenceError& error) {
    raise("DivergenceError", error);
  } catch (const NotCertifiableError& error) {
    raise("NotCertifiableError", error);
  } catch (const c10::Error& error) {
    is_out_of_memory(error) ? torch::translate_exception_to_python(thrown) : raise("Error", error);
  }
}

} // namespace

void raise_as_torchs(const std::exception_ptr& thrown) {
  torch::translate_exception_to_python(thrown);
  throw py::error_already_set();
}

PYBIND11_MODULE(_core, module) {
  detail::check_for_interrupt = raise_pending_signals;
  py::register_local_exception_translator(translate);
  bind_tags(module);
  bind_optimizers(module);
  bind_models(module);
  bind_networks(module);
}

} // namespace liestack::python
