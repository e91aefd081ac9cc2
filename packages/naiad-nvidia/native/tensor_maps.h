// Makes a launch's tensor maps from its arguments, as `naiad.backends.tensor_maps` describes.
#pragma once

#include <naiad/launch.h>

#include <stdexcept>
#include <tuple>
#include <vector>

#include "cuda_abi.h"

namespace naiad::cuda {

using Factor =
    std::tuple<unsigned, int, bool>;  // The argument, its bits, and whether it is signed.
using Product = std::pair<uint64_t, std::vector<Factor>>;

class Recipe {
 public:
  Recipe(unsigned base, int element, std::vector<Product> sizes, std::vector<Product> strides,
         std::vector<uint32_t> box, int swizzle, Product nan_fill)
      : base_(base),
        element_(element),
        swizzle_(swizzle),
        sizes_(std::move(sizes)),
        strides_(std::move(strides)),
        box_(std::move(box)),
        nan_fill_(std::move(nan_fill)) {
    if (box_.size() > kMaxRank || sizes_.size() != box_.size() ||
        strides_.size() + 1 != box_.size())
      throw std::invalid_argument("a tensor map's sizes, strides and box disagree in rank");
  }

  // Needs a current context.
  Status encode(const Functions& cuda, const NaiadArgument* arguments, TensorMap& map) const {
    static constexpr uint32_t kSteps[kMaxRank] = {1, 1, 1, 1, 1};
    const uint64_t address = arguments[base_].bits;
    uint64_t sizes[kMaxRank], strides[kMaxRank] = {};
    bool fits = address != 0 && address % kAlignment == 0;
    for (size_t axis = 0; axis < sizes_.size(); ++axis) {
      sizes[axis] = value(sizes_[axis], arguments);
      fits &= sizes[axis] != 0 && sizes[axis] < kSizeLimit;
    }
    for (size_t axis = 0; axis < strides_.size(); ++axis) {
      strides[axis] = value(strides_[axis], arguments);
      fits &= strides[axis] % kAlignment == 0 && strides[axis] < kStrideLimit;
    }
    if (!fits) {
      map = {};
      return kSuccess;
    }
    return cuda.encode_tensor_map(&map, element_, uint32_t(box_.size()),
                                  reinterpret_cast<void*>(address), sizes, strides, box_.data(),
                                  kSteps, kInterleaveNone, swizzle_, kPromote128Bytes,
                                  value(nan_fill_, arguments) ? kFillWithNan : kFillWithZero);
  }

 private:
  static constexpr size_t kMaxRank = 5;
  static constexpr uint64_t kAlignment = 16, kSizeLimit = 1ull << 31, kStrideLimit = 1ull << 40;

  static uint64_t value(const Product& product, const NaiadArgument* arguments) {
    uint64_t result = product.first;
    for (auto [argument, bits, is_signed] : product.second) {
      const uint64_t top = arguments[argument].bits << (64 - bits);
      result *= is_signed ? uint64_t(int64_t(top) >> (64 - bits)) : top >> (64 - bits);
    }
    return result;
  }

  unsigned base_;
  int element_, swizzle_;
  std::vector<Product> sizes_, strides_;
  std::vector<uint32_t> box_;
  Product nan_fill_;
};

}  // namespace naiad::cuda
