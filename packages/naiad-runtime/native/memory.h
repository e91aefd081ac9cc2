// Finds the memory behind a tensor-like object: its address, bounds, element type and device.
#pragma once

#include <string_view>
#include <vector>

#include "support.h"

namespace naiad {

struct Element {
  enum Class : uint8_t { Bool, Signed, Unsigned, Float };
  const char *name;  // As a signature spells it.
  Class number_class;
  uint8_t bytes;
};

// "pyfloat" is a Python float: a double that the kernel sees as fp32.
inline constexpr Element kElements[] = {
    {"u1", Element::Bool, 1},        {"i32", Element::Signed, 4},
    {"i64", Element::Signed, 8},     {"u64", Element::Unsigned, 8},
    {"pyfloat", Element::Float, 8},  {"i8", Element::Signed, 1},
    {"i16", Element::Signed, 2},     {"u8", Element::Unsigned, 1},
    {"u16", Element::Unsigned, 2},   {"u32", Element::Unsigned, 4},
    {"fp16", Element::Float, 2},     {"bf16", Element::Float, 2},
    {"fp32", Element::Float, 4},     {"fp64", Element::Float, 8},
    {"fp8e4nv", Element::Float, 1},  {"fp8e4b8", Element::Float, 1},
    {"fp8e4b15", Element::Float, 1}, {"fp8e5", Element::Float, 1},
    {"fp8e5b16", Element::Float, 1},
};

// Null if there is none.
constexpr const Element *element_named(std::string_view name) {
  for (const Element &element : kElements)
    if (name == element.name) return &element;
  return nullptr;
}

// The element type of a dtype of naiad, PyTorch or NumPy. Null if kernels have none.
const Element *element_of(py::handle dtype);

// What kind of argument a Python type is. `callbacks.Kind` lists the same.
enum class Kind {
  Other,
  TorchTensor,
  NumpyArray,
  NumpyScalar,
  Wrapper,
  Descriptor,
  Mock,
  ForeignDtype,
  Dtype,
  Constexpr,
  Function,
};

Kind kind_of(py::handle object);

// Where memory is: a GPU's index, or one of these. `calls` lists the same.
enum Place : int32_t { kHost = -1, kSomeGpu = -2, kAnywhere = -3 };

struct Memory {
  uint64_t address = 0, begin = 0, end = UINT64_MAX;
  const Element *element = nullptr;
  int32_t place = kAnywhere;
  bool read_only = false;
  bool mock = false;  // It only stands for a tensor, in `warmup`.

  bool bounded() const { return end != UINT64_MAX; }
};

// False if the object is no tensor. What must outlive the launch is added to `keep`.
bool read_memory(py::handle object, Kind kind, Memory &memory, std::vector<py::object> &keep);

}  // namespace naiad
