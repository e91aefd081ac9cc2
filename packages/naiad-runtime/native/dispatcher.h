// Launches a kernel from Python's arguments. Python is entered only for a call of a new kind.
#pragma once

#include "support.h"

namespace naiad {

// Adds the type `Dispatcher`, and `subscript`, which serves as a kernel's `__getitem__`.
void add_dispatcher(py::module_ &module);

}  // namespace naiad
