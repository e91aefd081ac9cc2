// What only NVIDIA's collector can do.
#pragma once

#include "collector.h"

namespace naiad::profiler {

// The file and line of an offset in a kernel's code, or an empty file.
std::pair<std::string, int> cupti_source_line(const Symbols&, std::string_view cubin,
                                              const std::string& function, uint64_t offset);

}  // namespace naiad::profiler
