// A tensor map. Its 128 bytes are opaque on a GPU; `tensor_maps.py` writes this same layout.
#pragma once

#include <cstdint>

namespace naiad::sim {

struct TensorMap {
  static constexpr int kMaxRank = 5;

  std::uint64_t address;
  std::uint64_t strides[kMaxRank - 1];  // in bytes, from the second axis on
  std::uint32_t sizes[kMaxRank], box[kMaxRank], steps[kMaxRank];
  std::uint32_t last_axis;
  std::uint32_t element;  // numbered as `tensormap.replace` does, which is not as the driver does
  std::uint32_t interleave;
  std::uint32_t swizzle;  // 0, or 1 to 3 for rows of 32 to 128 bytes
  std::uint32_t fills_with_nan;
  std::uint32_t unused[2];
};
static_assert(sizeof(TensorMap) == 128);

// Where a byte of shared memory goes under a swizzle of rows of `16 << bits` bytes.
constexpr std::uint32_t swizzled(std::uint32_t address, int bits) {
  return address ^ (address >> 7 & ((1u << bits) - 1)) << 4;
}

}  // namespace naiad::sim
