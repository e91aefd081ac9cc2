// Warm launches through `@heuristics` and `@autotune`. In Python, passing the arguments from one
// wrapper to the next costs more than the launch itself.
#include "dispatcher.h"

namespace naiad {
namespace {

void set(py::handle dict, py::handle key, py::handle value) {
  if (PyDict_SetItem(dict.ptr(), key.ptr(), value.ptr()) != 0) throw py::error_already_set();
}

// Null if the key is absent.
py::object find(py::handle dict, py::handle key) {
  PyObject *found = PyDict_GetItemWithError(dict.ptr(), key.ptr());
  if (!found && PyErr_Occurred()) throw py::error_already_set();
  return py::reinterpret_borrow<py::object>(found);
}

py::object call(py::handle function, py::handle argument) {
  return owned(PyObject_CallOneArg(function.ptr(), argument.ptr()));
}

// The arguments of a vectorcall. The keywords are a copy, to which a wrapper adds its own.
struct Arguments {
  PyObject *const *positional;
  size_t count;
  py::dict keywords;

  Arguments(PyObject *const *given, size_t count, PyObject *names)
      : positional(given), count(count) {
    for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names); ++i)
      set(keywords, PyTuple_GET_ITEM(names, i), given[count + i]);
  }

  PyObject *pass_to(py::handle function) const {
    return PyObject_VectorcallDict(function.ptr(), positional, count, keywords.ptr());
  }
};

// Whoever overrides `__getitem__` expects a wrapper to call `run`, as it does in Triton.
PyObject *launch_inner(py::handle wrapper, py::handle grid, const Arguments &arguments) {
  py::object inner = attribute(wrapper, NAME("fn"));
  py::object subscript = optional_attribute(py::type::handle_of(inner), NAME("__getitem__"));
  if (subscript && Py_IS_TYPE(subscript.ptr(), &PyMethodDescr_Type))
    return arguments.pass_to(owned(PyObject_GetItem(inner.ptr(), grid.ptr())));
  return arguments.pass_to(bind_run(inner, grid));
}

PyObject *launch_with_heuristics(py::handle wrapper, py::handle grid, const Arguments &arguments) {
  py::dict named;
  py::list names(attribute(wrapper, NAME("arg_names")));
  for (size_t i = 0; i < std::min(arguments.count, names.size()); ++i)
    set(named, PyList_GET_ITEM(names.ptr(), i), arguments.positional[i]);
  set(named, NAME("grid"), grid);
  set(named, NAME("warmup"), Py_False);
  if (PyDict_Update(named.ptr(), arguments.keywords.ptr()) != 0) throw py::error_already_set();
  for (auto [name, compute] : py::dict(attribute(wrapper, NAME("values")))) {
    // The function is the user's code, and may change the dict that it is in.
    auto held = py::reinterpret_borrow<py::object>(name);
    py::object value = call(py::reinterpret_borrow<py::object>(compute), named);
    set(named, held, value);
    set(arguments.keywords, held, value);
  }
  return launch_inner(wrapper, grid, arguments);
}

bool is_plain(py::handle handle) {
  PyObject *value = handle.ptr();
  return PyLong_CheckExact(value) || PyBool_Check(value) || PyFloat_CheckExact(value) ||
         PyUnicode_CheckExact(value) || value == Py_None;
}

py::tuple key_of(py::handle tuner, const Arguments &arguments) {
  py::list key;
  py::dict positions(attribute(tuner, NAME("_positions")));
  py::list names(attribute(tuner, NAME("keys")));
  for (size_t i = 0; i < names.size(); ++i) {
    py::object name = names[i], position = find(positions, name);
    size_t index = position ? to_address(position) : arguments.count;
    py::object value = index < arguments.count
                           ? py::reinterpret_borrow<py::object>(arguments.positional[index])
                           : find(arguments.keywords, name);
    if (value) key.append(is_plain(value) ? value : call(attribute(tuner, NAME("_key_of")), value));
  }

  py::object spell = attribute(tuner, NAME("_spell_dtype"));
  py::handle tensor;
  auto note_dtype = [&](py::handle value) {
    py::object dtype = is_plain(value) ? py::object() : optional_attribute(value, NAME("dtype"));
    if (!dtype) return;
    PyObject *pair[] = {py::type::handle_of(value).ptr(), dtype.ptr()};
    py::object spelling = owned(PyObject_Vectorcall(spell.ptr(), pair, 2, nullptr));
    if (spelling.is_none()) return;
    key.append(spelling);
    tensor = value;
  };
  for (size_t i = 0; i < arguments.count; ++i) note_dtype(arguments.positional[i]);
  for (auto [name, value] : arguments.keywords) note_dtype(value);

  py::object device = tensor ? optional_attribute(tensor, NAME("device")) : py::object();
  if (!device) device = py::none();
  if (!device.equal(attribute(tuner, NAME("_first_device"))))
    if (py::object other = call(attribute(tuner, NAME("_spell_device")), device); !other.is_none())
      key.append(other);
  return py::tuple(std::move(key));
}

// Leaves to `run` whatever is not a plain launch with a configuration that is chosen already.
PyObject *launch_tuned(py::handle tuner, py::handle grid, const Arguments &arguments) {
  py::object configs = attribute(tuner, NAME("configs")), cache = attribute(tuner, NAME("cache"));
  py::object config;
  if (py::len(configs) == 1) config = configs[py::int_(0)];
  else if (PyDict_CheckExact(cache.ptr())) config = find(cache, key_of(tuner, arguments));
  if (!config || !attribute(config, NAME("pre_hook")).is_none())
    return arguments.pass_to(bind_run(tuner, grid));

  py::dict chosen(call_method(config, NAME("all_kwargs")));
  for (auto [name, value] : arguments.keywords)
    if (find(chosen, name)) return arguments.pass_to(bind_run(tuner, grid));
  if (PyDict_Update(arguments.keywords.ptr(), chosen.ptr()) != 0 ||
      PyObject_SetAttr(tuner.ptr(), NAME("best_config"), config.ptr()) != 0)
    throw py::error_already_set();
  return launch_inner(tuner, grid, arguments);
}

using Launch = PyObject *(py::handle wrapper, py::handle grid, const Arguments &arguments);

template <Launch launch>
PyObject *call_bound(PyObject *bound, PyObject *const *given, Py_ssize_t count, PyObject *names) {
  return translating_errors([&] {
    py::handle wrapper = PyTuple_GET_ITEM(bound, 0), grid = PyTuple_GET_ITEM(bound, 1);
    Arguments arguments(given, count, names);
    if (names && (find(arguments.keywords, NAME("warmup")) || find(arguments.keywords, NAME("grid"))))
      return arguments.pass_to(bind_run(wrapper, grid));
    return launch(wrapper, grid, arguments);
  });
}

template <Launch launch>
PyObject *subscript(PyObject *wrapper, PyObject *grid) {
  static PyMethodDef method{"launch", as_method(call_bound<launch>), METH_FASTCALL | METH_KEYWORDS,
                            nullptr};
  return translating_errors([&] {
    if (!has_plain_run(wrapper)) return bind_run(wrapper, grid).release().ptr();
    return PyCFunction_New(&method, owned(PyTuple_Pack(2, wrapper, grid)).ptr());
  });
}

template <Launch launch>
py::object subscript_method() {
  static PyMethodDef getitem{"__getitem__", subscript<launch>, METH_O, nullptr};
  return owned(PyDescr_NewMethod(&PyBaseObject_Type, &getitem));
}

}  // namespace

void add_wrappers(py::module_ &module) {
  module.attr("subscript_heuristics") = subscript_method<launch_with_heuristics>();
  module.attr("subscript_autotuner") = subscript_method<launch_tuned>();
  module.def("tuning_key", [](py::handle tuner, py::tuple args, py::dict kwargs) {
    Arguments arguments(PySequence_Fast_ITEMS(args.ptr()), args.size(), nullptr);
    arguments.keywords = kwargs;
    return key_of(tuner, arguments);
  });
}

}  // namespace naiad
