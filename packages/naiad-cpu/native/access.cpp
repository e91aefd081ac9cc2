#include "access.h"

#include "copy.h"

namespace naiad {
namespace {

enum class Direction { kLoad, kStore };

// Moves elements between a tile and memory, and never touches a byte outside the bounds.
template <typename T, Direction kDirection>
class Mover {
 public:
  Mover(Thread* thread, const Access& access) : thread_(thread), access_(access) {}

  int64_t move(const Box& box) {
    const Axis* axes = box.axes();
    bool empty = false;
    for (int64_t i = 0; i < box.rank; ++i) empty |= axes[i].low >= axes[i].high;
    int64_t elements = 1;
    for (int64_t i = 0; i < box.rank; ++i) elements *= axes[i].size;
    // A plane has the last axis, and the one along which memory is contiguous if that is another.
    plane_axis_ = box.rank - 2;
    for (int64_t i = 0; i < box.rank - 2; ++i) {
      if (axes[i].stride == kSize && axes[box.rank - 1].stride != kSize) plane_axis_ = i;
    }
    move_axes(box, 0, access_.tile, elements, box.address, !empty);
    return stopped_;
  }

  int64_t move(const Scatter& lanes) {
    constexpr int64_t kRun = 8;
    int64_t i = 0;
    for (; !lanes.origins && i + kRun <= lanes.count && !stopped_; i += kRun) {
      const int64_t* addresses = lanes.addresses + i;
      const uint64_t start = addresses[0];
      uint64_t strays = 0;
#pragma GCC unroll 8
      for (int64_t j = 1; j < kRun; ++j) strays |= (addresses[j] - start) ^ (j * kSize);
      if (strays == 0 && inside(access_.origin, start, kRun * kSize)) {
        transfer<kRun * kSize>(access_.tile + i * kSize, start);
      } else {
        for (int64_t j = i; j < i + kRun; ++j) move_lane(lanes, j);
      }
    }
    for (; i < lanes.count && !stopped_; ++i) move_lane(lanes, i);
    return stopped_;
  }

 private:
  static constexpr int64_t kSize = sizeof(T);
  static constexpr bool kLoads = kDirection == Direction::kLoad;

  bool inside(int64_t origin, uint64_t address, uint64_t bytes) const {
    if (origin < 0) return true;
    const NaiadArgument& bounds = thread_->arguments[origin];
    return address >= bounds.begin && address <= bounds.end && bytes <= bounds.end - address;
  }

  template <int64_t kBytes>
  static void transfer(char* tile, uint64_t address) {
    char* memory = reinterpret_cast<char*>(address);
    std::memcpy(kLoads ? tile : memory, kLoads ? memory : tile, kBytes);
  }

  void pad(Plane tile, int64_t rows, int64_t columns) const {
    if (kLoads) fill<T>(tile, rows, columns, static_cast<T>(access_.other));
  }

  void move_checked(char* tile, int64_t origin, uint64_t address) {
    if (stopped_) return;
    if (inside(origin, address, kSize)) return transfer<kSize>(tile, address);
    if (kLoads) std::memset(tile, 0, kSize);
    const Fault fault = kLoads ? Fault::kLoad : Fault::kWrite;
    stopped_ = thread_->services.fault(thread_, fault, access_.site, origin, address);
  }

  void move_lane(const Scatter& lanes, int64_t lane) {
    char* tile = access_.tile + lane * kSize;
    const int64_t address = lanes.addresses[lane];
    if (address == kMaskedLane) return pad({tile, 0, kSize}, 1, 1);
    move_checked(tile, lanes.origins ? lanes.origins[lane] : access_.origin, address);
  }

  // Handles the `elements` of the tile that lie under `axis` and those after it.
  void move_axes(const Box& box, int64_t axis, char* tile, int64_t elements, uint64_t address,
                 bool live) {
    const Axis* axes = box.axes();
    if (axis == box.rank - 1) {
      const Axis rows = axis ? axes[plane_axis_] : Axis{1, 0, 1, 0, 1};
      return move_plane(rows, axes[axis], {tile, plane_pitch_, kSize}, address, live);
    }
    const Axis& outer = axes[axis];
    const int64_t inner = elements / outer.size;
    if (axis == plane_axis_) {
      plane_pitch_ = inner * kSize;
      return move_axes(box, axis + 1, tile, inner, address, live);
    }
    for (int64_t i = 0; i < outer.count; ++i) {
      move_axes(box, axis + 1, tile + i * inner * kSize, inner, address + i * outer.stride,
                live && outer.low <= i && i < outer.high);
    }
  }

  void move_plane(Axis rows, Axis columns, Plane tile, uint64_t address, bool live) {
    const int64_t left = columns.low, right = std::min(columns.high, columns.count);
    if (!live || left >= right) return pad(tile, rows.count, columns.count);
    const int64_t height = rows.high - rows.low, width = right - left;
    pad(tile, rows.low, columns.count);
    pad(tile.from(rows.low, 0), height, left);
    pad(tile.from(rows.low, right), height, columns.count - right);
    pad(tile.from(rows.high, 0), rows.count - rows.high, columns.count);

    const uint64_t corner = address + rows.low * rows.stride + left * columns.stride;
    const Plane own = tile.from(rows.low, left);
    const int64_t down = (height - 1) * rows.stride, across = (width - 1) * columns.stride;
    const uint64_t lowest = corner + std::min<int64_t>(down, 0) + std::min<int64_t>(across, 0);
    if (inside(access_.origin, lowest, std::abs(down) + std::abs(across) + kSize)) {
      const Plane memory{reinterpret_cast<char*>(corner), rows.stride, columns.stride};
      return copy_plane<T>(kLoads ? own : memory, kLoads ? memory : own, height, width);
    }
    for (int64_t row = 0; row < height; ++row) {
      for (int64_t column = 0; column < width; ++column) {
        const uint64_t lane = corner + row * rows.stride + column * columns.stride;
        move_checked(own.at(row, column), access_.origin, lane);
      }
    }
  }

  Thread* thread_;
  const Access access_;
  int64_t plane_axis_ = 0, plane_pitch_ = 0;
  int64_t stopped_ = 0;
};

template <Direction kDirection, typename Request>
int64_t serve(Thread* thread, const Request* request) {
  return with_element(request->access.bytes, [&](auto element) {
    return Mover<decltype(element), kDirection>(thread, request->access).move(*request);
  });
}

}  // namespace

int64_t load_box(Thread* thread, const Box* box) { return serve<Direction::kLoad>(thread, box); }

int64_t store_box(Thread* thread, const Box* box) { return serve<Direction::kStore>(thread, box); }

int64_t gather(Thread* thread, const Scatter* lanes) {
  return serve<Direction::kLoad>(thread, lanes);
}

int64_t scatter(Thread* thread, const Scatter* lanes) {
  return serve<Direction::kStore>(thread, lanes);
}

}  // namespace naiad
