#include "dispatcher.h"

#include <unordered_map>
#include <utility>

#include "call.h"

extern "C" char** environ;

namespace naiad {
namespace {

// Beyond this many keys a dispatcher starts afresh. Python still holds the compiled kernels.
constexpr size_t kVariantLimit = 4096;

// The knobs as far as a launch depends on them.
struct Settings {
  uint64_t token;
  bool has_launch_hooks;
};

// glibc gives each new value of a variable a string of its own, so addresses alone show a change.
uint64_t environment_fingerprint() {
  uint64_t fingerprint = 0;
  for (char** entry = environ; entry && *entry; ++entry)
    fingerprint = (fingerprint << 7 | fingerprint >> 57) + reinterpret_cast<uint64_t>(*entry);
  return fingerprint;
}

Settings current_settings() {
  static Settings settings;
  static uint64_t fingerprint, reads_begun = 0;
  static bool valid = false;
  static char* changed = nullptr;
  uint64_t now = environment_fingerprint();
  if (valid && !*changed && now == fingerprint) return settings;

  if (!changed) changed = PyByteArray_AsString(callback(NAME("changed")).release().ptr());
  *changed = 0;
  valid = false;
  uint64_t read = ++reads_begun;
  py::tuple answer = callback(NAME("read_settings"))();
  Settings fresh{token_of(answer[0].cast<py::object>()), answer[1].cast<bool>()};
  if (read == reads_begun) {  // Otherwise another thread has read something newer.
    settings = fresh;
    fingerprint = now;
    valid = true;
  }
  return fresh;
}

// A dict's entry or a cell's content that the code depends on. A null value stands for none.
struct Guard {
  PyObject *holder, *name, *value;

  bool holds() const {
    return (PyCell_Check(holder) ? PyCell_GET(holder) : PyDict_GetItemWithError(holder, name)) ==
           value;
  }
};

// What to run for one key. `choice` is a `calls.Choice`, and owns all that the rest points to.
struct Variant {
  py::object choice;
  PyObject *kernel, *announce;
  const NaiadEntry* entry;
  std::vector<Guard> guards;
  std::vector<uint64_t> key;
  // The bits of the key depend on no backend, so alignment is compared apart from it.
  uint64_t alignment_mask;
  std::vector<bool> aligned;

  Variant(py::object chosen, const Call& call)
      : choice(std::move(chosen)), key(call.key.begin(), call.key.end()) {
    kernel = attribute(choice, NAME("kernel")).ptr();
    announce = attribute(choice, NAME("announce")).ptr();
    entry = static_cast<NaiadEntry*>(
        PyCapsule_GetPointer(attribute(choice, NAME("entry")).ptr(), NAIAD_ENTRY_CAPSULE));
    if (!entry) throw py::error_already_set();
    py::object missing = callback(NAME("MISSING"));
    for (py::handle binding : attribute(choice, NAME("guards"))) {
      auto guard = py::reinterpret_borrow<py::object>(binding).cast<py::tuple>();
      PyObject *holder = guard[0].ptr(), *value = guard[2].ptr();
      if (!PyDict_Check(holder) && !PyCell_Check(holder))
        fail(PyExc_TypeError, "a guard needs a dict or a cell, got " + type_name(holder));
      guards.push_back({holder, guard[1].ptr(), value == missing.ptr() ? nullptr : value});
    }
    alignment_mask = to_address(attribute(choice, NAME("divisibility"))) - 1;
    for (size_t i = 0; i < call.slots.size(); ++i) aligned.push_back(is_aligned(call, i));
  }

  bool is_aligned(const Call& call, size_t slot) const {
    return call.slots[slot].notes_alignment && !(call.arguments[slot].bits & alignment_mask);
  }

  bool serves(const Call& call) const {
    if (!std::equal(key.begin(), key.end(), call.key.begin(), call.key.end())) return false;
    for (size_t i = 0; alignment_mask && i < aligned.size(); ++i)
      if (aligned[i] != is_aligned(call, i)) return false;
    return true;
  }

  bool is_current() const {
    return std::all_of(guards.begin(), guards.end(),
                       [](const Guard& guard) { return guard.holds(); });
  }
};

uint64_t hash_of(const Call& call) {
  uint64_t hash = 0;
  for (uint64_t word : call.key) hash = ((hash << 5 | hash >> 59) ^ word) * 0x517cc1b727220a95;
  return hash;
}

struct State {
  Signature signature;
  py::object resolve;
  std::unordered_multimap<uint64_t, Variant> variants;
};

struct Dispatcher {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  State* state;
};

State& state_of(PyObject* self) {
  State* state = reinterpret_cast<Dispatcher*>(self)->state;
  if (!state) fail(PyExc_ReferenceError, "the kernel has been collected");
  return *state;
}

// The code for a call. It holds its own reference, since another thread may drop the variant.
struct Code {
  py::object choice;
  PyObject* kernel = Py_None;
  const NaiadEntry* entry = nullptr;
  PyObject* announce = Py_None;
};

Code find_code(State& state, const Call& call) {
  uint64_t hash = hash_of(call);
  for (auto at = state.variants.find(hash); at != state.variants.end() && at->first == hash; ++at) {
    Variant& variant = at->second;
    if (!variant.serves(call)) continue;
    if (variant.is_current())
      return {variant.choice, variant.kernel, variant.entry, variant.announce};
    state.variants.extract(at);  // Unlinks it before its release can run Python code.
    break;
  }
  py::object choice = state.resolve(call.describe());
  if (choice.is_none()) return {};
  Variant variant(choice, call);
  Code code{choice, variant.kernel, variant.entry, variant.announce};
  if (state.variants.size() >= kVariantLimit) std::exchange(state.variants, {});
  state.variants.emplace(hash, std::move(variant));
  return code;
}

void read_grid(const Signature& signature, py::handle grid, uint32_t (&sizes)[3]) {
  auto refuse = [&](PyObject* type, const char* rule) {
    fail(type, signature.kernel_name + "(): " + rule + ", got " + std::string(py::repr(grid)));
  };
  if (!PyTuple_Check(grid.ptr()) && !PyList_Check(grid.ptr()))
    refuse(PyExc_TypeError, "the grid must be a tuple such as (8,), or a function that gives one");
  py::tuple axes(py::reinterpret_borrow<py::object>(grid));
  size_t rank = PyTuple_GET_SIZE(axes.ptr());
  if (rank < 1 || rank > 3) refuse(PyExc_ValueError, "the grid must have 1 to 3 sizes");
  for (size_t axis = 0; axis < 3; ++axis) {
    int overflow = 0;
    long size =
        axis < rank ? PyLong_AsLongAndOverflow(PyTuple_GET_ITEM(axes.ptr(), axis), &overflow) : 1;
    if (size == -1 && PyErr_Occurred()) {
      if (!PyErr_ExceptionMatches(PyExc_TypeError)) throw py::error_already_set();
      PyErr_Clear();
      refuse(PyExc_TypeError, "the grid's sizes must be integers");
    }
    if (size < 0 || size > INT32_MAX)
      refuse(PyExc_ValueError, "the grid's sizes must be from 0 to 2147483647");
    sizes[axis] = size;
  }
}

// `given` starts with the grid. Returns the compiled kernel, or None if a hook declined it.
PyObject* launch(State& state, PyObject* const* given, size_t count, PyObject* keywords,
                 py::handle stream, bool call_hooks) {
  if (count == 0) fail(PyExc_TypeError, "a launch needs a grid");
  Call call(state.signature, given + 1, count - 1, keywords);
  NaiadLaunch request{};
  // The grid's function is the user's code, so it runs before any address is read.
  auto grid = py::reinterpret_borrow<py::object>(given[0]);
  if (!PyTuple_CheckExact(grid.ptr()) && PyCallable_Check(grid.ptr()))
    grid = owned(PyObject_CallOneArg(grid.ptr(), call.by_name().ptr()));
  read_grid(state.signature, grid, request.grid);

  Settings settings = current_settings();
  call.read();
  call.key.push_back(settings.token);
  Code code = find_code(state, call);
  const uint32_t* sizes = request.grid;
  if (!code.entry || !sizes[0] || !sizes[1] || !sizes[2]) return Py_NewRef(code.kernel);

  request.arguments = call.arguments.begin();
  request.argument_count = call.arguments.size();
  request.device = std::max(call.place, 0);
  request.has_stream = !stream.is_none();
  if (request.has_stream) request.stream = reinterpret_cast<void*>(to_address(stream));
  if (code.announce != Py_None)
    py::handle(code.announce)(py::make_tuple(sizes[0], sizes[1], sizes[2]), call.by_position());
  if (call_hooks && settings.has_launch_hooks) {
    py::object finish = callback(NAME("enter_launch"))(py::handle(code.kernel),
                                                       py::make_tuple(sizes[0], sizes[1], sizes[2]),
                                                       call.place, call.by_position());
    if (code.entry->launch(code.entry->self, &request) != 0) {
      py::error_already_set error;
      finish();
      throw error;
    }
    finish();
  } else if (code.entry->launch(code.entry->self, &request) != 0) {
    return nullptr;
  }
  return Py_NewRef(code.kernel);
}

// The type is written against the C API: pybind11's classes have no vectorcall, and its argument
// handling would cost more than the rest of a launch.

PyObject* call_dispatcher(PyObject* self, PyObject* const* given, size_t count,
                          PyObject* keywords) {
  return translating_errors([&] {
    return launch(state_of(self), given, PyVectorcall_NARGS(count), keywords, Py_None, true);
  });
}

PyObject* launch_on(PyObject* self, PyObject* const* given, Py_ssize_t count, PyObject* keywords) {
  return translating_errors([&] {
    if (count == 0) fail(PyExc_TypeError, "launch_on needs a stream");
    return launch(state_of(self), given + 1, count - 1, keywords, given[0], false);
  });
}

PyObject* describe(PyObject* self, PyObject* const* given, Py_ssize_t count, PyObject* keywords) {
  return translating_errors([&] {
    Call call(state_of(self).signature, given, count, keywords);
    call.read();
    return call.describe().release().ptr();
  });
}

PyObject* create(PyTypeObject* type, PyObject* given, PyObject*) {
  const char* name;
  PyObject *parameters, *resolve;
  if (!PyArg_ParseTuple(given, "sOO", &name, &parameters, &resolve)) return nullptr;
  return translating_errors([&] {
    auto state = std::make_unique<State>();
    state->resolve = py::reinterpret_borrow<py::object>(resolve);
    Signature& signature = state->signature;
    signature.kernel_name = name;
    for (py::handle given : py::handle(parameters)) {
      py::object name = given.attr("name"), fallback = given.attr("default");
      signature.index_of[name] = signature.parameters.size();
      signature.parameters.push_back(
          {name, fallback.is(callback(NAME("MISSING"))) ? py::object() : fallback,
           Expectation(attribute(given, NAME("expectation"))), given.attr("notes_one").cast<bool>(),
           given.attr("notes_alignment").cast<bool>()});
    }
    PyObject* self = owned(type->tp_alloc(type, 0)).release().ptr();
    reinterpret_cast<Dispatcher*>(self)->vectorcall = call_dispatcher;
    reinterpret_cast<Dispatcher*>(self)->state = state.release();
    return self;
  });
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  if (State* state = reinterpret_cast<Dispatcher*>(self)->state) {
    Py_VISIT(state->resolve.ptr());
    for (const Parameter& parameter : state->signature.parameters)
      Py_VISIT(parameter.default_value.ptr());
    for (const auto& [hash, variant] : state->variants) Py_VISIT(variant.choice.ptr());
  }
  return 0;
}

int clear(PyObject* self) {
  delete std::exchange(reinterpret_cast<Dispatcher*>(self)->state, nullptr);
  return 0;
}

void destroy(PyObject* self) {
  PyObject_GC_UnTrack(self);
  clear(self);
  Py_TYPE(self)->tp_free(self);
}

// `kernel[grid]` is the kernel's dispatcher bound to the grid. A kernel whose `run` has been
// replaced, or that has hooks to call first, is launched through `run`.
PyObject* subscript(PyObject* kernel, PyObject* grid) {
  return translating_errors([&] {
    bool is_plain =
        has_plain_run(kernel) && PyObject_Not(attribute(kernel, NAME("pre_run_hooks")).ptr()) == 1;
    if (is_plain) return PyMethod_New(attribute(kernel, NAME("_dispatcher")).ptr(), grid);
    return bind_run(kernel, grid).release().ptr();
  });
}

}  // namespace

bool has_plain_run(py::handle kernel) {
  py::object run = attribute(kernel, NAME("run"));
  return PyMethod_Check(run.ptr()) &&
         PyMethod_GET_FUNCTION(run.ptr()) == attribute(kernel, NAME("_plain_run")).ptr();
}

py::object bind_run(py::handle kernel, py::handle grid) {
  py::object partial = py::module_::import("functools").attr("partial");
  return partial(attribute(kernel, NAME("run")), py::arg("grid") = grid, py::arg("warmup") = false);
}

void add_dispatcher(py::module_& module) {
  static PyMethodDef methods[] = {
      {"launch_on", as_method(launch_on), METH_FASTCALL | METH_KEYWORDS, nullptr},
      {"describe", as_method(describe), METH_FASTCALL | METH_KEYWORDS, nullptr},
      {},
  };
  static PyTypeObject type{};
  Py_SET_REFCNT(&type, 1);
  type.tp_name = "naiad.runtime._dispatch.Dispatcher";
  type.tp_basicsize = sizeof(Dispatcher);
  type.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL;
  type.tp_vectorcall_offset = offsetof(Dispatcher, vectorcall);
  type.tp_call = PyVectorcall_Call;
  type.tp_new = create;
  type.tp_traverse = traverse;
  type.tp_clear = clear;
  type.tp_dealloc = destroy;
  type.tp_methods = methods;
  if (PyType_Ready(&type) != 0) throw py::error_already_set();
  module.attr("Dispatcher") = py::handle(reinterpret_cast<PyObject*>(&type));

  static PyMethodDef getitem{"__getitem__", subscript, METH_O, nullptr};
  module.attr("subscript") = owned(PyDescr_NewMethod(&PyBaseObject_Type, &getitem));
}

}  // namespace naiad
