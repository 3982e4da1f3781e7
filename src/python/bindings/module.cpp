#include "bindings/bindings.h"
#include "liestack/support/errors.h"
#include "support/interrupt.h"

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

void translate(std::exception_ptr thrown) {
  const auto raise = [](const char* type, const c10::Error& error) {
    PyErr_SetString(py::module_::import("liestack._errors").attr(type).ptr(), error.msg().c_str());
  };
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const NonFiniteGradientError& error) {
    raise("NonFiniteGradientError", error);
  } catch (const DivergenceError& error) {
    raise("DivergenceError", error);
  } catch (const c10::Error& error) {
    raise("Error", error);
  }
}

} // namespace

PYBIND11_MODULE(_core, module) {
  detail::check_for_interrupt = raise_pending_signals;
  py::register_local_exception_translator(translate);
  bind_tags(module);
  bind_optimizers(module);
  bind_models(module);
}

} // namespace liestack::python
