// The tile accesses that kernels do not make themselves: ragged, strided, scattered or out of
// bounds.
#pragma once

#include "abi.h"

namespace naiad {

int64_t load_box(Thread*, const Box*);
int64_t store_box(Thread*, const Box*);
int64_t gather(Thread*, const Scatter*);
int64_t scatter(Thread*, const Scatter*);

}  // namespace naiad
