#include "memory.h"

#include <pybind11/numpy.h>

#include <unordered_map>

namespace naiad {
namespace {

// Programs that make types or dtypes without end must not grow the tables below.
constexpr size_t kTableLimit = 1024;
// How many owners deep a NumPy array's memory is followed.
constexpr int kOwnerLimit = 32;

// Tries a small direct-mapped cache before the hash table, whose division is slow.
template <class Value>
class Table {
 public:
  const Value* find(uint64_t key) {
    auto& recent = recent_[key * 0x9e3779b97f4a7c15 >> 58];
    if (recent.first != key) {
      auto found = all_.find(key);
      if (found == all_.end()) return nullptr;
      recent = *found;
    }
    return &recent.second;
  }
  void add(uint64_t key, Value value) { all_[key] = value; }
  bool full() const { return all_.size() >= kTableLimit; }
  void clear() { *this = {}; }

 private:
  std::pair<uint64_t, Value> recent_[64] = {};
  std::unordered_map<uint64_t, Value> all_;
};

const Element* required_element(py::handle dtype) {
  if (const Element* element = element_of(dtype)) return element;
  throw BadArgument{PyExc_TypeError,
                    "has the element type " + text_of(dtype) + ", which kernels do not support"};
}

int32_t place_of(py::handle device) {
  py::object place = callback(NAME("place_of"))(device);
  if (place.is_none())
    throw BadArgument{PyExc_ValueError,
                      "is on the device '" + text_of(device) + "', which no backend serves"};
  return place.cast<int32_t>();
}

// Bounds `memory` by the elements of a strided view. Null strides mean row-major order.
template <class Size>
void bound_by_view(Memory& memory, uint64_t first, int64_t item_bytes, size_t rank,
                   const Size* shape, const Size* strides, int64_t stride_unit) {
  memory.begin = memory.end = first;
  if (std::find(shape, shape + rank, 0) != shape + rank) return;
  int64_t dense = item_bytes;
  for (size_t axis = rank; axis--; dense *= shape[axis]) {
    int64_t reach = (shape[axis] - 1) * (strides ? strides[axis] * stride_unit : dense);
    (reach < 0 ? memory.begin : memory.end) += reach;
  }
  memory.end += item_bytes;
}

void bound_by_torch_storage(Memory& memory, py::handle tensor) {
  py::object storage = call_method(tensor, NAME("untyped_storage"));
  memory.begin = to_address(call_method(storage, NAME("data_ptr")));
  memory.end = memory.begin + to_address(call_method(storage, NAME("nbytes")));
}

void read_torch(py::handle tensor, Memory& memory) {
  memory.element = required_element(attribute(tensor, NAME("dtype")));
  if (attribute(tensor, NAME("is_cpu")).ptr() == Py_True)
    memory.place = kHost;
  else if (attribute(tensor, NAME("is_cuda")).ptr() == Py_True)
    memory.place = to_address(call_method(tensor, NAME("get_device")));
  else
    memory.place = place_of(attribute(tensor, NAME("device")));
  try {
    memory.address = to_address(call_method(tensor, NAME("data_ptr")));
    bound_by_torch_storage(memory, tensor);
  } catch (py::error_already_set& error) {
    if (!error.matches(PyExc_RuntimeError)) throw;
    throw BadArgument{PyExc_TypeError, "is no dense tensor in memory: " + text_of(error.value())};
  }
  if (memory.begin == 0 && memory.end != 0)
    throw BadArgument{PyExc_ValueError, "is a tensor with no memory behind it"};
}

void bound_by_array(Memory& memory, py::handle object) {
  auto array = py::reinterpret_borrow<py::array>(object);
  bound_by_view(memory, reinterpret_cast<uint64_t>(array.data()), array.itemsize(), array.ndim(),
                array.shape(), array.strides(), 1);
}

void bound_by_buffer(Memory& memory, py::handle object) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_SIMPLE) != 0) return PyErr_Clear();
  memory.begin = reinterpret_cast<uint64_t>(buffer.buf);
  memory.end = memory.begin + buffer.len;
  PyBuffer_Release(&buffer);
}

// Moves the bounds out to those of what owns the memory: another array, a tensor, bytes, a file.
void bound_by_owners(Memory& memory, py::object owner) {
  for (int depth = 0; owner && !owner.is_none() && depth < kOwnerLimit; ++depth) {
    Memory outer;
    Kind kind = kind_of(owner);
    if (kind == Kind::NumpyArray) {
      bound_by_array(outer, owner);
      owner = py::reinterpret_borrow<py::array>(owner).base();
    } else if (kind == Kind::TorchTensor) {
      bound_by_torch_storage(outer, owner);
      owner = {};
    } else {
      if (PyObject_CheckBuffer(owner.ptr())) bound_by_buffer(outer, owner);
      // `as_strided` puts a plain object with a `base` between a view and its array.
      owner =
          optional_attribute(owner, PyMemoryView_Check(owner.ptr()) ? NAME("obj") : NAME("base"));
    }
    if (outer.bounded() && outer.begin <= memory.address && memory.address <= outer.end) {
      memory.begin = outer.begin;
      memory.end = outer.end;
    }
  }
}

void read_numpy(py::handle object, Memory& memory) {
  auto array = py::reinterpret_borrow<py::array>(object);
  memory.element = required_element(array.dtype());
  memory.place = kHost;
  memory.address = reinterpret_cast<uint64_t>(array.data());
  memory.read_only = !array.writeable();
  bound_by_array(memory, array);
  bound_by_owners(memory, array.base());
}

// The layouts that the DLPack standard fixes.
struct DLTensor {
  char* data;
  int32_t device_type, device_id, ndim;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
};

struct DLManagedTensorVersioned {
  uint32_t major, minor;
  void *context, *deleter;
  uint64_t flags;
  DLTensor tensor;
};

const Element* dlpack_element(const DLTensor& tensor) {
  std::string bits = std::to_string(tensor.bits);
  switch (tensor.lanes == 1 ? tensor.code : -1) {
    case 0:
      return element_named("i" + bits);
    case 1:
      return element_named("u" + bits);
    case 2:
      return element_named("fp" + bits);
    case 4:
      return element_named("bf" + bits);
    case 6:
      return element_named("u1");
    case 10:
      return element_named("fp8e4nv");
    case 11:
      return element_named("fp8e4b8");
    case 12:
      return element_named("fp8e5");
    case 13:
      return element_named("fp8e5b16");
    default:
      return nullptr;
  }
}

int32_t dlpack_place(const DLTensor& tensor) {
  enum { kCpu = 1, kCuda = 2, kCudaHost = 3, kRocm = 10, kRocmHost = 11, kCudaManaged = 13 };
  switch (tensor.device_type) {
    case kCpu:
    case kCudaHost:
    case kRocmHost:
      return kHost;
    case kCuda:
    case kRocm:
    case kCudaManaged:
      return tensor.device_id;
    default:
      throw BadArgument{PyExc_ValueError, "is on a device of DLPack type " +
                                              std::to_string(tensor.device_type) +
                                              ", which no backend serves"};
  }
}

// The capsule is left unconsumed, so releasing it runs the exporter's deleter.
py::object read_dlpack(py::handle exporter, Memory& memory) {
  constexpr uint64_t kReadOnly = 1, kCopied = 2;
  py::object capsule;
  try {
    capsule = exporter(py::arg("max_version") = py::make_tuple(1, 1));
  } catch (py::error_already_set& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    capsule = exporter();  // Exporters older than DLPack 1.0 take no version.
  }
  const DLTensor* tensor;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
    auto* managed = py::capsule(capsule).get_pointer<DLManagedTensorVersioned>();
    if (managed->major != 1) throw BadArgument{PyExc_TypeError, "has an unknown DLPack version"};
    memory.read_only = managed->flags & (kReadOnly | kCopied);
    tensor = &managed->tensor;
  } else if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) {
    tensor = py::capsule(capsule).get_pointer<DLTensor>();
  } else {
    throw BadArgument{PyExc_TypeError, "has a __dlpack__ that gives no DLPack capsule"};
  }
  memory.element = dlpack_element(*tensor);
  if (!memory.element)
    throw BadArgument{PyExc_TypeError, "has a DLPack element type that kernels do not support"};
  memory.place = dlpack_place(*tensor);
  memory.address = reinterpret_cast<uint64_t>(tensor->data) + tensor->byte_offset;
  int bytes = memory.element->bytes;
  bound_by_view(memory, memory.address, bytes, tensor->ndim, tensor->shape, tensor->strides, bytes);
  return capsule;
}

std::vector<int64_t> integers(py::handle sequence) {
  std::vector<int64_t> values;
  for (py::handle item : sequence) values.push_back(py::int_(owned(PyNumber_Index(item.ptr()))));
  return values;
}

void read_cuda_array(py::handle interface, Memory& memory) {
  py::object data = interface["data"], given_strides = interface.attr("get")("strides");
  memory.element = required_element(interface["typestr"].cast<py::object>());
  memory.place = kSomeGpu;
  memory.address = to_address(data[py::int_(0)].cast<py::object>());
  memory.read_only = py::bool_(data[py::int_(1)]);
  std::vector<int64_t> shape = integers(interface["shape"].cast<py::object>()), strides;
  if (!given_strides.is_none() && (strides = integers(given_strides)).size() != shape.size())
    throw BadArgument{PyExc_ValueError, "has a shape and strides of different lengths"};
  bound_by_view(memory, memory.address, memory.element->bytes, shape.size(), shape.data(),
                strides.empty() ? nullptr : strides.data(), 1);
}

// The protocols that give bounds come first.
bool read_protocol(py::handle object, Memory& memory, std::vector<py::object>& keep) {
  if (py::object exporter = optional_attribute(object, NAME("__dlpack__"))) {
    keep.push_back(read_dlpack(exporter, memory));
  } else if (py::object interface = optional_attribute(object, NAME("__cuda_array_interface__"))) {
    read_cuda_array(interface, memory);
  } else if (py::object data_ptr = optional_attribute(object, NAME("data_ptr"))) {
    py::object dtype = optional_attribute(object, NAME("dtype"));
    if (!dtype) throw BadArgument{PyExc_TypeError, "has data_ptr() but no dtype"};
    memory.element = required_element(dtype);
    memory.address = to_address(data_ptr());
    if (py::object device = optional_attribute(object, NAME("device")))
      memory.place = place_of(device);
  } else {
    return false;
  }
  return true;
}

}  // namespace

const Element* element_of(py::handle dtype) {
  static auto& table = *new Table<const Element*>;
  static PyObject* alive = PyList_New(0);  // Holds each key, so that its address is not reused.
  auto key = reinterpret_cast<uint64_t>(dtype.ptr());
  if (auto* known = table.find(key)) return *known;
  const Element* element = element_named(text_of(callback(NAME("element_name"))(dtype)));
  if (table.full()) {
    table.clear();
    PyList_SetSlice(alive, 0, PY_SSIZE_T_MAX, nullptr);
  }
  py::reinterpret_borrow<py::list>(alive).append(dtype);
  table.add(key, element);
  return element;
}

Kind kind_of(py::handle object) {
  // A version tag is never reused, so the table need not keep types alive. Zero is no tag.
  static auto& table = *new Table<Kind>;
  PyTypeObject* type = Py_TYPE(object.ptr());
  if (type->tp_version_tag)
    if (auto* known = table.find(type->tp_version_tag)) return *known;
  auto kind = Kind(callback(NAME("classify"))(py::type::handle_of(object)).cast<int>());
  if (table.full()) table.clear();
  if (type->tp_version_tag) table.add(type->tp_version_tag, kind);
  return kind;
}

bool read_memory(py::handle object, Kind kind, Memory& memory, std::vector<py::object>& keep) {
  switch (kind) {
    case Kind::TorchTensor:
      read_torch(object, memory);
      return true;
    case Kind::NumpyArray:
      read_numpy(object, memory);
      return true;
    case Kind::Wrapper: {
      py::object base = attribute(object, NAME("base"));
      Kind base_kind = kind_of(base);
      if (base_kind == Kind::Wrapper || !read_memory(base, base_kind, memory, keep)) return false;
      memory.element = required_element(attribute(object, NAME("dtype")));
      return true;
    }
    case Kind::Mock:
      memory.element = required_element(attribute(object, NAME("dtype")));
      return memory.mock = true;
    case Kind::ForeignDtype:
      memory.element = required_element(object);
      return memory.mock = true;
    case Kind::Other:
      if (!PyType_Check(object.ptr())) return read_protocol(object, memory, keep);
      // NumPy's `float16` and its like are classes, and are used as dtypes.
      memory.element = element_of(object);
      return memory.mock = memory.element != nullptr;
    default:
      return false;
  }
}

}  // namespace naiad
