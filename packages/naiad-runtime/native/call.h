// One call of a kernel: binds Python arguments, and turns them into the IR function's arguments
// and a key.
//
// Calls with equal keys run the same code. The reverse does not hold: the key also has facts that
// a backend may not care for, and Python maps such keys to one compiled kernel.
#pragma once

#include <naiad/launch.h>

#include "memory.h"

namespace naiad {

// What an annotation or a compiled kernel's signature says that a value is.
struct Expectation {
  enum Form { Any, Constant, Ignored, Scalar, Pointer, Tuple } form = Any;
  const Element* element = nullptr;
  std::vector<Expectation> members;

  Expectation() = default;
  explicit Expectation(py::handle spelling);
};

struct Parameter {
  py::object name;
  py::object default_value;  // Null if there is none.
  Expectation expectation;
  bool notes_one, notes_alignment;
};

struct Signature {
  std::string kernel_name;
  std::vector<Parameter> parameters;
  py::dict index_of;
};

// What is known of one argument of the IR function, besides its bits.
struct Slot {
  const Element* element;
  uint32_t parameter;
  uint32_t leaf;   // Which of the call's values it comes from, with tuples flattened.
  uint32_t group;  // The first slot whose storage it overlaps, directly or through others.
  int32_t place;
  bool is_pointer, is_one, notes_alignment, read_only, mock;
  bool is_small;  // Whether 32-bit offsets reach all of the storage.
};

class Call {
 public:
  // Binds the arguments of a vectorcall. Keywords that name no parameter are options.
  Call(const Signature& signature, PyObject* const* given, size_t count, PyObject* keywords);

  // Fills `arguments`, `slots`, `key` and `place`.
  void read();

  py::dict by_name() const;
  py::tuple by_position() const;
  // The call as a `naiad.runtime.launching.calls.Call`.
  py::object describe() const;
  [[noreturn]] void reject(size_t parameter, const BadArgument& fault) const;

  InlineVector<NaiadArgument, 48> arguments;
  InlineVector<Slot, 48> slots;
  InlineVector<uint64_t, 160> key;
  int32_t place = kAnywhere;

 private:
  struct Option {
    PyObject *name, *value;
  };

  void read_value(py::handle value, const Expectation& expectation);
  void read_tuple(py::handle value, const Expectation& expectation);
  void read_number(py::handle value, const Element* declared);
  void read_integer(py::handle value, const Element* declared, bool specialize);
  void read_float(double value, const Element* element);
  void read_descriptor(py::handle descriptor);
  void add_scalar(uint64_t bits, const Element* element, bool specialize);
  void add_pointer(const Memory& memory, const Element* declared);
  void add_constant(py::handle value);
  void add_tuple_header(py::handle value);
  void find_overlaps();
  void choose_place();
  py::list describe_slots() const;

  const Signature& signature_;
  InlineVector<PyObject*, 64> values_;
  InlineVector<Option, 8> options_;
  std::vector<py::object> keep_;
  uint32_t parameter_ = 0, leaf_ = 0;
  bool wide_ = false;
};

// A number that stands for a string for the rest of the process.
uint64_t token_of(py::handle text);

}  // namespace naiad
