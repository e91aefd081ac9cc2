// What the native launchers of GPUs, and the profiler's probe, share.
#pragma once

#include <naiad/launch.h>
#include <pybind11/pybind11.h>

#include <array>
#include <vector>

namespace naiad {

template <class Pointer>
Pointer pointer_from(PyObject* new_reference) {
  if (!new_reference) throw pybind11::error_already_set();
  auto number = pybind11::reinterpret_steal<pybind11::object>(new_reference);
  void* address = PyLong_AsVoidPtr(number.ptr());
  if (!address && PyErr_Occurred()) throw pybind11::error_already_set();
  return reinterpret_cast<Pointer>(address);
}

// Sets `function` to the address that Python gives for `name`.
template <class Function>
void find_function(Function& function, const pybind11::function& address_of, const char* name) {
  function = pointer_from<Function>(address_of(name).release().ptr());
}

// The handle that a Python function gives for a device. This takes its own reference, since the
// function may replace itself.
inline void* ask_handle(pybind11::object function, const pybind11::int_& ordinal) {
  return pointer_from<void*>(PyObject_CallOneArg(function.ptr(), ordinal.ptr()));
}

// The function of a NaiadEntry whose `self` has a member `launch`, which may throw.
template <class Launcher>
int call_launcher(void* self, const NaiadLaunch* request) {
  try {
    static_cast<Launcher*>(self)->launch(*request);
    return 0;
  } catch (pybind11::error_already_set& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return -1;
}

// The launches that a kernel accepts, and the Python function that words a refusal.
struct LaunchLimits {
  unsigned argument_count;
  std::array<unsigned, 3> grid;
  pybind11::object word_refusal;

  void check(const NaiadLaunch& request) const {
    // The driver reads as many parameters as the binary has, whatever it is given.
    if (request.argument_count != argument_count)
      throw std::logic_error("a launch has another number of arguments than its kernel");
    for (int axis = 0; axis < 3; ++axis)
      if (request.grid[axis] > grid[axis]) refuse(pybind11::none(), request);
  }

  [[noreturn]] void refuse(pybind11::object status, const NaiadLaunch& request) const {
    const uint32_t* sizes = request.grid;
    pybind11::object error =
        word_refusal(status, pybind11::make_tuple(sizes[0], sizes[1], sizes[2]));
    PyErr_SetObject(pybind11::type::handle_of(error).ptr(), error.ptr());
    throw pybind11::error_already_set();
  }
};

// The address of each argument, then room for `extra` more. Most lists need no allocation.
class ParameterList {
 public:
  explicit ParameterList(const NaiadLaunch& request, size_t extra = 0) {
    if (request.argument_count + extra > few_.size()) many_.resize(request.argument_count + extra);
    // A narrow number is in the first bytes of its word, on every host that has such a GPU.
    for (unsigned i = 0; i < request.argument_count; ++i)
      data()[i] = const_cast<uint64_t*>(&request.arguments[i].bits);
  }

  void** data() { return many_.empty() ? few_.data() : many_.data(); }

 private:
  std::array<void*, 64> few_;
  std::vector<void*> many_;
};

}  // namespace naiad
