// Small tools for calling Python without allocating. Everything here needs the GIL.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

namespace naiad {

namespace py = pybind11;

// An interned string, made on first use.
#define NAME(text)                                            \
  ([] {                                                       \
    static PyObject* name = PyUnicode_InternFromString(text); \
    return name;                                              \
  }())

// Takes over a new reference, or throws the error that a null one stands for.
inline py::object owned(PyObject* result) {
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

inline py::object attribute(py::handle object, PyObject* name) {
  return owned(PyObject_GetAttr(object.ptr(), name));
}

// Null if the object has no such attribute.
inline py::object optional_attribute(py::handle object, PyObject* name) {
  PyObject* found = PyObject_GetAttr(object.ptr(), name);
  if (!found && PyErr_ExceptionMatches(PyExc_AttributeError)) {
    PyErr_Clear();
    return {};
  }
  return owned(found);
}

inline py::object call_method(py::handle object, PyObject* name) {
  return owned(PyObject_CallMethodNoArgs(object.ptr(), name));
}

inline uint64_t to_address(py::handle number) {
  static_assert(sizeof(size_t) == sizeof(uint64_t));
  size_t value = PyLong_AsSize_t(number.ptr());
  if (value == SIZE_MAX && PyErr_Occurred()) throw py::error_already_set();
  return value;
}

inline std::string text_of(py::handle object) { return py::str(object); }
inline std::string type_name(py::handle object) { return Py_TYPE(object.ptr())->tp_name; }

// A member of `naiad.runtime.launching.callbacks`, which decides whatever a warm launch need not.
inline py::object callback(PyObject* name) {
  static PyObject* module = nullptr;
  if (!module) module = py::module_::import("naiad.runtime.launching.callbacks").release().ptr();
  return attribute(module, name);
}

[[noreturn]] inline void fail(PyObject* type, const std::string& message) {
  PyErr_SetString(type, message.c_str());
  throw py::error_already_set();
}

// What is wrong with an argument. Whoever knows its name turns this into a Python exception.
struct BadArgument {
  PyObject* type;
  std::string predicate;
};

// A vector of plain values that touches the heap only beyond `N` of them.
template <class T, size_t N>
class InlineVector {
 public:
  InlineVector() {}
  InlineVector(const InlineVector&) = delete;
  InlineVector& operator=(const InlineVector&) = delete;

  void push_back(const T& value) {
    if (size_ == capacity_) grow();
    data_[size_++] = value;
  }
  size_t size() const { return size_; }
  T& operator[](size_t index) { return data_[index]; }
  const T& operator[](size_t index) const { return data_[index]; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }

 private:
  [[gnu::noinline]] void grow() {
    auto larger = std::make_unique<T[]>(capacity_ *= 2);
    std::copy_n(data_, size_, larger.get());
    heap_ = std::move(larger);
    data_ = heap_.get();
  }

  T inline_[N];
  T* data_ = inline_;
  size_t size_ = 0, capacity_ = N;
  std::unique_ptr<T[]> heap_;
};

}  // namespace naiad
