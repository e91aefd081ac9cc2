// Launches a kernel from Python's arguments. Python is entered only for a call of a new kind.
#pragma once

#include "support.h"

namespace naiad {

// Adds the type `Dispatcher`, and `subscript`, which serves as a kernel's `__getitem__`.
void add_dispatcher(py::module_ &module);

// Adds the warm paths of `@heuristics` and `@autotune`.
void add_wrappers(py::module_ &module);

// Whether the kernel's `run` is still its class's `_plain_run`, so that a launch may skip it.
bool has_plain_run(py::handle kernel);

// `kernel[grid]` by way of `run`.
py::object bind_run(py::handle kernel, py::handle grid);

template <class Body>
PyObject *translating_errors(Body body) {
  try {
    return body();
  } catch (py::error_already_set &error) {
    error.restore();
  } catch (const py::builtin_exception &error) {
    error.set_error();
  } catch (const std::bad_alloc &) {
    PyErr_NoMemory();
  } catch (const std::exception &error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

template <class Function>
PyCFunction as_method(Function function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void *>(function));
}

}  // namespace naiad
