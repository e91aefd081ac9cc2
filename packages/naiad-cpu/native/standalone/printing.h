// What `device_print` writes in a program without Python. It matches `naiad/cpu/printing.py`.
#pragma once

#include <string>

#include "../../src/naiad/cpu/tools/caller.h"
#include "../../src/naiad/cpu/tools/library.h"

namespace naiad {

// Such as "(3, 0, 0)".
std::string program_text(const int64_t* program);

// `tiles` has the address of each of the site's values.
std::string printed_text(const NaiadSite&, const int64_t* program, const int64_t* tiles);

}  // namespace naiad
