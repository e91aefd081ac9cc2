// The module `naiad.runtime._dispatch`. Its stub file describes each member.
#include <naiad/launch.h>

#include "dispatcher.h"

namespace naiad {
namespace {

struct PythonEntry {
  NaiadEntry entry{launch, this};
  py::object function;

  explicit PythonEntry(py::object function) : function(std::move(function)) {}
  PythonEntry(const PythonEntry &) = delete;

  static int launch(void *self, const NaiadLaunch *request) {
    try {
      py::list arguments;
      for (uint32_t i = 0; i < request->argument_count; ++i) {
        const NaiadArgument &argument = request->arguments[i];
        arguments.append(py::make_tuple(argument.bits, argument.begin, argument.end));
      }
      py::object stream = py::none();
      if (request->has_stream) stream = py::int_(reinterpret_cast<uint64_t>(request->stream));
      const uint32_t *grid = request->grid;
      static_cast<PythonEntry *>(self)->function(
          arguments, py::make_tuple(grid[0], grid[1], grid[2]), request->device, stream);
      return 0;
    } catch (py::error_already_set &error) {
      error.restore();
      return -1;
    }
  }
};

// The function is usually a method of the loaded kernel that owns the entry, which is a cycle.
void collect_cycles(PyHeapTypeObject *heap_type) {
  PyTypeObject &type = heap_type->ht_type;
  type.tp_flags |= Py_TPFLAGS_HAVE_GC;
  type.tp_traverse = [](PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    if (py::detail::is_holder_constructed(self))
      Py_VISIT(py::cast<PythonEntry &>(py::handle(self)).function.ptr());
    return 0;
  };
  type.tp_clear = [](PyObject *self) {
    if (py::detail::is_holder_constructed(self))
      py::cast<PythonEntry &>(py::handle(self)).function = py::none();
    return 0;
  };
}

}  // namespace
}  // namespace naiad

PYBIND11_MODULE(_dispatch, module) {
  using namespace naiad;
  add_dispatcher(module);
  add_wrappers(module);
  py::class_<PythonEntry>(module, "PythonEntry", py::custom_type_setup(collect_cycles))
      .def(py::init<py::object>())
      .def_property_readonly(
          "entry", [](PythonEntry &self) { return py::capsule(&self.entry, NAIAD_ENTRY_CAPSULE); });
}
