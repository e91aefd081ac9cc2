// The service behind `tl.sort` and `tl.topk`.
#pragma once

#include <algorithm>

#include "abi.h"

namespace naiad {

// Puts the `least` lowest keys of each row at its start, in order.
inline int64_t sort_keys(Thread*, uint64_t* keys, int64_t rows, int64_t columns, int64_t least) {
  for (int64_t row = 0; row < rows; ++row, keys += columns) {
    // A heap wins only while most keys never enter it.
    if (4 * least <= columns) {
      std::partial_sort(keys, keys + least, keys + columns);
    } else {
      std::sort(keys, keys + columns);
    }
  }
  return 0;
}

}  // namespace naiad
