#include "call.h"

#include <cstring>

namespace naiad {
namespace {

constexpr const Element *kBool = element_named("u1"), *kInt32 = element_named("i32"),
                        *kInt64 = element_named("i64"), *kUint64 = element_named("u64"),
                        *kPythonFloat = element_named("pyfloat");

// The low byte of a key's word says how to read the rest, so that no two calls spell one key.
enum Tag : uint64_t {
  kNone,
  kTruth,
  kInteger,
  kFloat,
  kString,
  kDtype,
  kKeyed,
  kTuple,
  kScalar,
  kPointer,
  kDescriptor,
  kOption,
  kOverlap,
};

constexpr uint64_t word(Tag tag, uint64_t payload = 0) { return payload << 8 | tag; }
uint64_t code_of(const Element* element) { return element - kElements; }

template <class Float>
uint64_t bits_of(Float value) {
  std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t> bits;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

// Turns tuples nested without end into a RecursionError.
struct Nesting {
  Nesting() {
    if (Py_EnterRecursiveCall(" in a kernel's argument")) throw py::error_already_set();
  }
  ~Nesting() { Py_LeaveRecursiveCall(); }
};

bool fits(int64_t value, const Element* element) {
  int bits = element->bytes * 8;
  if (element->number_class == Element::Unsigned)
    return value >= 0 && (bits == 64 || !(value >> bits));
  return value >> (bits - 1) == 0 || value >> (bits - 1) == -1;
}

[[noreturn]] void mismatch(py::handle value, const std::string& expected) {
  throw BadArgument{PyExc_TypeError, "must be " + expected + ", got " + type_name(value)};
}

}  // namespace

uint64_t token_of(py::handle text) {
  static PyObject* tokens = PyDict_New();
  PyObject* token = PyDict_GetItemWithError(tokens, text.ptr());
  if (!token && !PyErr_Occurred())
    token = PyDict_SetDefault(tokens, text.ptr(), py::int_(PyDict_GET_SIZE(tokens)).ptr());
  if (!token) throw py::error_already_set();
  return to_address(token);
}

Expectation::Expectation(py::handle spelling) {
  if (PyTuple_Check(spelling.ptr())) {
    form = Tuple;
    for (py::handle member : spelling) members.emplace_back(member);
    return;
  }
  std::string text = text_of(spelling);
  if (text.empty()) return;
  if (text == "constexpr" || text == "ignored") {
    form = text == "ignored" ? Ignored : Constant;
    return;
  }
  form = text[0] == '*' ? Pointer : Scalar;
  element = element_named(std::string_view(text).substr(form == Pointer));
  if (!element) throw py::type_error("an argument cannot have the type '" + text + "'");
}

Call::Call(const Signature& signature, PyObject* const* given, size_t count, PyObject* keywords)
    : signature_(signature) {
  const auto& parameters = signature.parameters;
  if (count > parameters.size())
    fail(PyExc_TypeError, signature.kernel_name + "() takes " + std::to_string(parameters.size()) +
                              " arguments but " + std::to_string(count) + " were given");
  for (size_t i = 0; i < parameters.size(); ++i) values_.push_back(i < count ? given[i] : nullptr);

  for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); ++i) {
    PyObject *name = PyTuple_GET_ITEM(keywords, i), *value = given[count + i];
    if (PyObject* found = PyDict_GetItem(signature.index_of.ptr(), name)) {
      size_t index = to_address(found);
      if (values_[index]) reject(index, {PyExc_TypeError, "is given twice"});
      values_[index] = value;
    } else {
      options_.push_back({name, value});
    }
  }
  for (size_t i = count; i < parameters.size(); ++i)
    if (!values_[i] && !(values_[i] = parameters[i].default_value.ptr()))
      reject(i, {PyExc_TypeError, "is missing"});
}

void Call::reject(size_t parameter, const BadArgument& fault) const {
  fail(fault.type, signature_.kernel_name + "(): argument '" +
                       text_of(signature_.parameters[parameter].name) + "' " + fault.predicate);
}

void Call::read() {
  try {
    for (; parameter_ < values_.size(); ++parameter_)
      read_value(values_[parameter_], signature_.parameters[parameter_].expectation);
  } catch (const BadArgument& fault) {
    reject(parameter_, fault);
  } catch (py::error_already_set& error) {
    error.value().attr("add_note")("in argument '" +
                                   text_of(signature_.parameters[parameter_].name) + "' of " +
                                   signature_.kernel_name + "()");
    throw;
  }
  for (const Option& option : options_) {
    key.push_back(word(kOption, token_of(option.name)));
    add_constant(option.value);
  }
  find_overlaps();
  choose_place();
  key.push_back(uint64_t(uint32_t(place)) << 1 | wide_);
}

void Call::read_value(py::handle value, const Expectation& expectation) {
  PyObject* object = value.ptr();
  auto form = expectation.form;
  if (form == Expectation::Ignored) {
  } else if (form == Expectation::Constant || object == Py_None) {
    add_constant(value);
  } else if (form == Expectation::Tuple || PyTuple_Check(object)) {
    return read_tuple(value, expectation);
  } else if (PyLong_Check(object) || PyFloat_CheckExact(object)) {
    if (form != Expectation::Pointer) {
      read_number(value, expectation.element);
    } else if (PyLong_CheckExact(object)) {
      Memory memory;
      memory.address = to_address(value);
      memory.element = expectation.element;
      add_pointer(memory, nullptr);
    } else {
      mismatch(value, "a tensor or an address");
    }
  } else {
    Memory memory;
    Kind kind = kind_of(value);
    if (kind == Kind::Constexpr || kind == Kind::Dtype || kind == Kind::Function) {
      add_constant(value);
    } else if (kind == Kind::NumpyScalar) {
      py::object number = call_method(value, NAME("item"));
      if (!PyLong_Check(number.ptr()) && !PyFloat_Check(number.ptr()))
        mismatch(value, "a real number");
      return read_value(number, expectation);
    } else if (kind == Kind::Other && PyFloat_Check(object) && form != Expectation::Pointer) {
      read_number(value, expectation.element);
    } else if (form == Expectation::Scalar) {
      mismatch(value, std::string("a number of type ") + expectation.element->name);
    } else if (kind == Kind::Descriptor) {
      read_descriptor(value);
    } else if (read_memory(value, kind, memory, keep_)) {
      add_pointer(memory, expectation.element);
    } else {
      throw BadArgument{PyExc_TypeError,
                        "has the type " + type_name(value) +
                            ", but must be a tensor, an array, a number, None or a tuple of them, "
                            "unless the parameter is annotated tl.constexpr"};
    }
  }
  ++leaf_;
}

void Call::read_tuple(py::handle value, const Expectation& expectation) {
  static const Expectation any;
  bool declared = expectation.form == Expectation::Tuple;
  if (!declared && expectation.form != Expectation::Any)
    mismatch(value, expectation.form == Expectation::Pointer ? "a tensor" : "a number");
  size_t size = PyTuple_Check(value.ptr()) ? PyTuple_GET_SIZE(value.ptr()) : SIZE_MAX;
  if (declared && size != expectation.members.size())
    mismatch(value, "a tuple of " + std::to_string(expectation.members.size()) + " values");
  Nesting nesting;
  add_tuple_header(value);
  for (size_t i = 0; i < size; ++i)
    read_value(PyTuple_GET_ITEM(value.ptr(), i), declared ? expectation.members[i] : any);
}

void Call::add_tuple_header(py::handle value) {
  uint64_t shape = 0;
  if (!PyTuple_CheckExact(value.ptr()))
    if (py::object fields = optional_attribute(value, NAME("_fields")))
      shape = token_of(fields) + 1;
  key.push_back(word(kTuple, shape << 28 | PyTuple_GET_SIZE(value.ptr())));
}

void Call::read_number(py::handle value, const Element* declared) {
  PyObject* object = value.ptr();
  if (declared ? declared->number_class == Element::Float : !PyLong_Check(object)) {
    double number = PyFloat_AsDouble(object);
    if (number == -1 && PyErr_Occurred()) throw py::error_already_set();
    read_float(number, declared ? declared : kPythonFloat);
  } else if (!PyLong_Check(object)) {
    mismatch(value, std::string("an integer of type ") + declared->name);
  } else if (declared ? declared == kBool : PyBool_Check(object)) {
    add_scalar(PyObject_IsTrue(object) == 1, kBool, false);
  } else {
    read_integer(value, declared, true);
  }
}

void Call::read_integer(py::handle value, const Element* declared, bool specialize) {
  int overflow;
  int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  const Element* element = declared;
  if (!element) element = overflow ? kUint64 : fits(number, kInt32) ? kInt32 : kInt64;
  bool representable = !overflow && fits(number, element);
  if (overflow > 0 && element == kUint64) {
    number = PyLong_AsUnsignedLongLong(value.ptr());
    representable = !PyErr_Occurred();
    PyErr_Clear();
  }
  if (!representable)
    throw BadArgument{PyExc_OverflowError, "is " + text_of(value) + ", which does not fit in " +
                                               (declared ? declared->name : "64 bits")};
  add_scalar(number & UINT64_MAX >> (64 - 8 * element->bytes), element, specialize);
}

void Call::read_float(double value, const Element* element) {
  uint64_t bits = element->bytes == 8 ? bits_of(value)
                  : element->bytes == 4
                      ? bits_of(float(value))
                      : to_address(callback(NAME("encode_float"))(value, element->name));
  add_scalar(bits, element, false);
}

// The IR takes a descriptor as its base, shape, strides, and whether it pads with NaN.
void Call::read_descriptor(py::handle descriptor) {
  py::object base = attribute(descriptor, NAME("base"));
  py::tuple block(attribute(descriptor, NAME("block_shape")));
  key.push_back(word(kDescriptor));
  add_constant(block);
  add_constant(attribute(descriptor, NAME("round_f32_to_tf32")));
  Memory memory;
  if (!read_memory(base, kind_of(base), memory, keep_)) mismatch(base, "a descriptor of a tensor");
  add_pointer(memory, nullptr);
  for (auto [name, element] : {std::pair{NAME("shape"), kInt32}, {NAME("strides"), kInt64}}) {
    py::tuple sizes(attribute(descriptor, name));
    if (sizes.size() != block.size())
      throw BadArgument{PyExc_ValueError,
                        "has a block_shape and " + text_of(name) + " of different lengths"};
    for (py::handle size : sizes) read_integer(owned(PyNumber_Index(size.ptr())), element, false);
  }
  add_scalar(attribute(descriptor, NAME("padding")).equal(py::handle(NAME("nan"))), kBool, false);
}

void Call::add_scalar(uint64_t bits, const Element* element, bool specialize) {
  const Parameter& parameter = signature_.parameters[parameter_];
  Slot slot{};
  slot.element = element;
  slot.parameter = parameter_;
  slot.leaf = leaf_;
  slot.group = slots.size();
  slot.place = kAnywhere;
  slot.is_one = specialize && parameter.notes_one && bits == 1;
  slot.notes_alignment = specialize && parameter.notes_alignment;
  slots.push_back(slot);
  arguments.push_back({bits, 0, UINT64_MAX});
  key.push_back(word(kScalar, code_of(element) << 1 | slot.is_one));
}

// What `Facts.pointer_range` promises.
constexpr uint64_t kSmallBytes = 1ull << 31, kSmallBytesBelow = kSmallBytes - (1 << 24);

void Call::add_pointer(const Memory& memory, const Element* declared) {
  uint64_t bytes = (declared ? declared : memory.element)->bytes;
  if (memory.address & (bytes - 1))
    throw BadArgument{PyExc_ValueError, "is not aligned to its elements' size of " +
                                            std::to_string(bytes) + " bytes"};
  wide_ |= memory.bounded() && memory.end - memory.begin >= bytes << 31;
  Slot slot{};
  slot.element = memory.element;
  slot.parameter = parameter_;
  slot.leaf = leaf_;
  slot.group = slots.size();
  slot.place = memory.place;
  slot.is_pointer = true;
  slot.notes_alignment = signature_.parameters[parameter_].notes_alignment;
  slot.read_only = memory.read_only;
  slot.mock = memory.mock;
  slot.is_small = memory.mock || (memory.bounded() && memory.end - memory.begin < kSmallBytes &&
                                  memory.address - memory.begin <= kSmallBytesBelow);
  slots.push_back(slot);
  arguments.push_back({memory.address, memory.begin, memory.end});
  uint64_t flags = slot.is_small << 3 | memory.bounded() << 2 | memory.read_only << 1 | memory.mock;
  key.push_back(word(kPointer, code_of(memory.element) << 4 | flags));
}

// Keys a compile-time value by its type and bits: 2, 2.0 and True differ, as do 0.0 and -0.0.
void Call::add_constant(py::handle value) {
  PyObject* object = value.ptr();
  if (PyLong_CheckExact(object)) {
    int overflow;
    int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) {
      key.push_back(word(kInteger));
      return key.push_back(number);
    }
  } else if (object == Py_None) {
    return key.push_back(word(kNone));
  } else if (PyBool_Check(object)) {
    return key.push_back(word(kTruth, object == Py_True));
  } else if (PyFloat_CheckExact(object)) {
    key.push_back(word(kFloat));
    return key.push_back(bits_of(PyFloat_AS_DOUBLE(object)));
  } else if (PyUnicode_CheckExact(object)) {
    return key.push_back(word(kString, token_of(value)));
  } else if (PyTuple_CheckExact(object)) {
    Nesting nesting;
    add_tuple_header(value);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(object); ++i)
      add_constant(PyTuple_GET_ITEM(object, i));
    return;
  } else if (Kind kind = kind_of(value); kind == Kind::Constexpr) {
    Nesting nesting;
    return add_constant(attribute(value, NAME("value")));
  } else if (const Element* element = kind == Kind::Dtype ? element_of(value) : nullptr) {
    return key.push_back(word(kDtype, code_of(element)));
  }
  key.push_back(word(kKeyed, token_of(callback(NAME("constant_key"))(value))));
}

// A kernel may reach all of an argument's storage, so disjoint views of one storage overlap too.
void Call::find_overlaps() {
  InlineVector<uint32_t, 48> seen;
  bool any = false;
  for (uint32_t i = 0; i < slots.size(); ++i) {
    const NaiadArgument& own = arguments[i];
    if (own.end == UINT64_MAX || own.begin == own.end) continue;
    for (uint32_t j : seen) {
      if (own.begin >= arguments[j].end || arguments[j].begin >= own.end) continue;
      auto [kept, merged] = std::minmax({slots[i].group, slots[j].group});
      for (uint32_t k = merged; k <= i; ++k)
        if (slots[k].group == merged) slots[k].group = kept;
      any = true;
    }
    seen.push_back(i);
  }
  if (any)
    for (uint32_t i : seen) key.push_back(word(kOverlap, uint64_t(i) << 28 | slots[i].group));
}

void Call::choose_place() {
  bool mixed = false;
  for (const Slot& slot : slots) {
    if (slot.place == kAnywhere) continue;
    mixed |= place != kAnywhere && place != slot.place;
    place = slot.place;
  }
  if (mixed || place < kHost) {
    py::list tensors;
    for (size_t i = 0; i < slots.size(); ++i)
      if (slots[i].place != kAnywhere)
        tensors.append(py::make_tuple(signature_.parameters[slots[i].parameter].name,
                                      arguments[i].bits, slots[i].place));
    place = callback(NAME("choose_place"))(signature_.kernel_name, tensors).cast<int32_t>();
  }
}

py::dict Call::by_name() const {
  // Copying a dict with the same keys spares the growing of a new one.
  auto named =
      py::reinterpret_steal<py::dict>(owned(PyDict_Copy(signature_.index_of.ptr())).release());
  for (size_t i = 0; i < values_.size(); ++i)
    named[signature_.parameters[i].name] = py::handle(values_[i]);
  return named;
}

py::tuple Call::by_position() const {
  py::tuple values(values_.size());
  for (size_t i = 0; i < values_.size(); ++i) values[i] = py::handle(values_[i]);
  return values;
}

py::list Call::describe_slots() const {
  py::object make = callback(NAME("Slot"));
  py::list described;
  for (size_t i = 0; i < slots.size(); ++i) {
    const Slot& slot = slots[i];
    const NaiadArgument& argument = arguments[i];
    py::object bounds = py::none();
    if (argument.end != UINT64_MAX) bounds = py::make_tuple(argument.begin, argument.end);
    described.append(make(slot.parameter, slot.leaf, slot.element->name, argument.bits, bounds,
                          slot.group, slot.is_pointer, slot.is_one, slot.notes_alignment,
                          slot.read_only, slot.mock, slot.is_small));
  }
  return described;
}

py::object Call::describe() const {
  py::dict options;
  for (const Option& option : options_) options[option.name] = py::handle(option.value);
  return callback(NAME("Call"))(by_position(), options, describe_slots(), place, wide_);
}

}  // namespace naiad
