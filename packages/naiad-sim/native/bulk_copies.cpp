// Bulk copies between global and shared memory, of a run of bytes or of a box of a tensor.
//
// Sources: the shared address, the barrier of a load, then the global address and the size, or the
// address of a tensor map and `immediate` coordinates.
#include "asynchronous.hpp"

namespace naiad::sim {
namespace {

constexpr int kSectorBytes = 32, kBoxAlignment = 128, kMapAlignment = 64;
constexpr Word kMaxBoxSize = 256, kMaxStep = 8, kMaxStride = Word(1) << 40;
constexpr Word kMaxBulkBytes = 256 * 1024;
constexpr std::size_t kRememberedCopies = 64;
constexpr std::uint8_t kNanFill[2] = {0xf7, 0x7f};

constexpr const char* kElements[] = {"u8",  "u16", "u32", "s32",  "u64",  "s64", "f16",
                                     "f32", "f32", "f64", "bf16", "tf32", "tf32"};

std::uint8_t* host(Word address) { return reinterpret_cast<std::uint8_t*>(address); }

// Why a GPU would refuse the map, or the simulator does not know what it would do.
std::string fault_of(const TensorMap& map) {
  using std::to_string;
  if (map.last_axis >= TensorMap::kMaxRank) return "its rank is " + to_string(map.last_axis + 1);
  if (map.element >= std::size(kElements)) return "its element type is " + to_string(map.element);
  if (map.interleave) return "the simulator has no interleaved layouts";
  if (map.swizzle > 3) return "its swizzle mode is " + to_string(map.swizzle);
  if (map.address == 0 || map.address % kChunkBytes)
    return "its address is null or not aligned to 16 bytes";
  const Type type = Type::parse(kElements[map.element]);
  if (map.fills_with_nan > (type.kind == Type::Float)) return "only floats can be filled with NaN";
  for (std::uint32_t axis = 0; axis <= map.last_axis; ++axis) {
    auto has = [&](const char* what, Word value) {
      return "its axis " + to_string(axis) + " has the " + what + " " + to_string(value);
    };
    if (map.sizes[axis] == 0) return has("size", 0);
    if (map.box[axis] - 1 >= kMaxBoxSize) return has("box size", map.box[axis]);
    if (map.steps[axis] - 1 >= (axis ? kMaxStep : 1)) return has("element stride", map.steps[axis]);
    if (axis && (map.strides[axis - 1] % kChunkBytes || map.strides[axis - 1] >= kMaxStride))
      return has("stride", map.strides[axis - 1]);
  }
  const Word row = map.box[0] * type.bytes();
  if (row % kChunkBytes) return "a row of its box has " + to_string(row) + " bytes";
  if (map.swizzle && row != Word(kChunkBytes) << map.swizzle)
    return "a row of its box has " + to_string(row) + " bytes, but its swizzle spans " +
           to_string(kChunkBytes << map.swizzle);
  return "";
}

// The operation that a reduction applies to elements of this type. Null where there is none.
LaneFunction combination(const std::string& name, const Type& type) {
  const bool is_float = type.kind == Type::Float;
  if (name == "add" || name == "minimum" || name == "maximum") {
    if (!is_float) {
      bool exists =
          type.bits >= 32 && !(name == "add" && type.kind == Type::Signed && type.bits == 64);
      return exists ? integer_operations().at(name).function : nullptr;
    }
    return name == "add" || type.bits == 16 ? float_operations().at("float_" + name).function
                                            : nullptr;
  }
  const bool wraps = name == "increment_wrapping" || name == "decrement_wrapping";
  const bool exists =
      !is_float && (wraps ? type.bits == 32 && type.kind == Type::Unsigned : type.bits >= 32);
  return exists ? integer_operations().at(name).function : nullptr;
}

}  // namespace

// A map that this program wrote must have been released, and then acquired by a warp before this.
TensorMap AsyncUnits::tensor_map(const Step& step, int lane, const Address& address) {
  if (address.space != Space::Global && address.space != Space::Parameter)
    refuse(Problem::BadTensorMap, step, lane, "it is not in global or parameter memory");
  if (address.offset % kMapAlignment)
    throw program_.finding(Problem::Misaligned, step, lane, address, kMapAlignment);
  program_.check_bounds(step, lane, address, sizeof(TensorMap), false);
  TensorMap map;
  if (address.space == Space::Parameter) {
    std::memcpy(&map, &program_.device_.launch.parameters[address.offset], sizeof map);
    return map;
  }
  std::memcpy(&map, host(address.offset), sizeof map);
  const Access access = step.warp.clock.access(step.pc, lane, false);
  for (Word at = 0; at < sizeof map; at += kChunkBytes) {
    auto write = global_writes_.find((address.offset + at) / kChunkBytes);
    if (write == global_writes_.end()) continue;
    for (const AcquiredMap& acquired : acquired_maps_[address.offset])
      if (acquired.released && std::memcmp(&acquired.contents, &map, sizeof map) == 0 &&
          (step.warp.clock.warp_of(acquired.access) == step.warp.index ||
           step.warp.clock.orders(acquired.access, access)))
        return map;
    throw program_.finding(Problem::MissingTensorMapFence, step, lane, address, 1, &write->second);
  }
  return map;
}

void AsyncUnits::acquire_tensor_map(const Step& step, int lane) {
  const Address address = resolve(Space::Generic, operand(step, 0, lane, 64), 0);
  if (address.space != Space::Global) return;
  program_.check_bounds(step, lane, address, sizeof(TensorMap), false);
  AcquiredMap acquired{step.warp.clock.access(step.pc, lane, false), {}, true};
  std::memcpy(&acquired.contents, host(address.offset), sizeof(TensorMap));
  for (Word at = 0; at < sizeof(TensorMap); at += kChunkBytes)
    if (auto write = global_writes_.find((address.offset + at) / kChunkBytes);
        write != global_writes_.end())
      acquired.released &= fenced(step.warp, write->second, kTensorMapProxy);
  // Only the first fence of a warp after a change adds anything.
  std::vector<AcquiredMap>& known = acquired_maps_[address.offset];
  if (!known.empty() && std::memcmp(&known[0].contents, &acquired.contents, sizeof(TensorMap)) != 0)
    known.clear();
  auto covers = [&](const AcquiredMap& other) {
    return other.released && other.access.thread == acquired.access.thread;
  };
  if (std::none_of(known.begin(), known.end(), covers)) known.push_back(acquired);
}

AsyncUnits::Box AsyncUnits::tensor_box(const Step& step, int lane) {
  const Address place = resolve(Space::Generic, operand(step, 2, lane, 64), 0);
  const TensorMap map = tensor_map(step, lane, place);
  if (std::string fault = fault_of(map); !fault.empty())
    refuse(Problem::BadTensorMap, step, lane, fault);
  const int rank = int(step.instruction.immediate);
  if (rank != int(map.last_axis) + 1)
    refuse(Problem::BadTensorMap, step, lane, "its rank is " + std::to_string(map.last_axis + 1));

  Box box;
  box.element = kElements[map.element];
  box.swizzle = int(map.swizzle);
  box.fills_with_nan = map.fills_with_nan;
  box.rounds_to_tf32 = box.element[0] == 't';
  box.map = place.space == Space::Global ? place.offset : 0;
  program_.device_.bounds(map.address, box.argument);
  const std::int64_t element_bytes = Type::parse(box.element).bytes();
  std::int64_t corner[TensorMap::kMaxRank], counts[TensorMap::kMaxRank], rows = 1;
  for (int axis = 0; axis < rank; ++axis) {
    corner[axis] = std::int32_t(operand(step, 3 + axis, lane, 32));
    counts[axis] = (map.box[axis] + map.steps[axis] - 1) / map.steps[axis];
    rows *= axis ? counts[axis] : 1;
    if (corner[axis] < 0 && step.form.kind == Kind::BulkStore)
      refuse(Problem::BadCopy, step, lane, "a store cannot start at a negative coordinate");
  }
  if (corner[0] * element_bytes % kChunkBytes)
    refuse(Problem::BadCopy, step, lane,
           "it starts at byte " + std::to_string(corner[0] * element_bytes) +
               " of a row, which is no multiple of 16");
  const std::int64_t row_bytes = counts[0] * element_bytes;
  if (Word(rows * row_bytes) > kMaxBulkBytes)
    refuse(Problem::BadTensorMap, step, lane, "its box is larger than shared memory");
  box.bytes = std::uint32_t(rows * row_bytes);

  const std::int64_t begin = std::max<std::int64_t>(corner[0], 0);
  // A store writes whole chunks, also where the tensor's rows end within one.
  const std::int64_t unit = step.form.kind == Kind::BulkStore ? kChunkBytes / element_bytes : 1;
  const std::int64_t end = std::min(corner[0] + counts[0], (map.sizes[0] + unit - 1) / unit * unit);
  for (std::int64_t row = 0; row < rows && begin < end; ++row) {
    Word address = map.address + begin * element_bytes;
    bool inside = true;
    for (std::int64_t axis = 1, rest = row; axis < rank; rest /= counts[axis++]) {
      const std::int64_t index = corner[axis] + rest % counts[axis] * map.steps[axis];
      inside &= index >= 0 && index < map.sizes[axis];
      address += index * map.strides[axis - 1];
    }
    if (inside)
      box.rows.push_back({address, std::uint32_t((end - begin) * element_bytes),
                          std::uint32_t(row * row_bytes + (begin - corner[0]) * element_bytes)});
  }
  return box;
}

AsyncUnits::Box AsyncUnits::linear_box(const Step& step, int lane) {
  const Word address = operand(step, 2, lane, 64), size = operand(step, 3, lane, 32);
  Box box;
  box.argument = step.warp.argument_lanes(step.instruction.sources[2])[lane];
  if (address % kChunkBytes)
    throw program_.finding(Problem::Misaligned, step, lane, {Space::Global, address, box.argument},
                           kChunkBytes);
  if (size % kChunkBytes || size > kMaxBulkBytes)
    refuse(Problem::BadCopy, step, lane, "it cannot move " + std::to_string(size) + " bytes");
  box.bytes = std::uint32_t(size);
  if (size) box.rows = {{address, box.bytes, 0}};
  return box;
}

// Checks and counts the copy's use of global memory. A load's rows shrink to their storage.
void AsyncUnits::use_global(const Step& step, int lane, Box& box, const Mark& mark, bool writes) {
  const Warp& warp = step.warp;
  const Access access = warp.clock.access(step.pc, lane, false);
  const bool reduces = !step.form.reduction.empty();
  const Word storage = box.argument ? program_.device_.launch.ranges[box.argument - 1].address : 0;
  Footprint footprint{mark, {}, ~Word(0), 0, writes, reduces};
  Word last_sector = ~Word(0);
  for (Row& row : box.rows) {
    const Address address{Space::Global, row.address, box.argument};
    if (writes) {
      program_.check_bounds(step, lane, address, int(row.size), true);
    } else {
      auto [begin, end] = program_.readable_part(step, lane, address, int(row.size));
      row = {row.address + begin, std::uint32_t(end - begin), row.offset + begin};
    }
    if (row.size == 0) continue;
    auto fault = [&](Problem problem, const Access& other) {
      return program_.finding(problem, step, lane, address, int(row.size), &other);
    };
    if (const Footprint* other = unfinished(warp, row.address, row.size, writes, reduces))
      throw fault(!writes         ? Problem::ReadBeforeWait
                  : other->writes ? Problem::WriteBeforeWait
                                  : Problem::EarlyReuse,
                  other->mark.access);
    for (Word at = 0; !global_writes_.empty() && at < row.size; at += kChunkBytes) {
      auto write = global_writes_.find((row.address + at) / kChunkBytes);
      if (write == global_writes_.end() || (reduces && write->second.strong)) continue;
      if (!warp.clock.orders(write->second, access))
        throw fault(writes ? Problem::WriteAfterWrite : Problem::ReadAfterWrite, write->second);
      if (!fenced(warp, write->second, kGlobalProxy))
        throw fault(Problem::MissingProxyFence, write->second);
    }
    const Word first = (row.address - storage % kSectorBytes) / kSectorBytes;
    const Word last = (row.address + row.size - 1 - storage % kSectorBytes) / kSectorBytes;
    program_.device_.outcome.counts[step.pc].global_sectors +=
        last - first + (first != last_sector);
    last_sector = last;
    footprint.rows.push_back(row);
    footprint.begin = std::min(footprint.begin, row.address);
    footprint.end = std::max(footprint.end, row.address + row.size);
  }
  std::sort(footprint.rows.begin(), footprint.rows.end(),
            [](const Row& a, const Row& b) { return a.address < b.address; });
  if (footprints_.size() >= kRememberedCopies) {
    auto oldest = std::find_if(footprints_.begin(), footprints_.end(),
                               [&](const Footprint& copy) { return copy.mark.done_for(warp); });
    footprints_.erase(oldest == footprints_.end() ? footprints_.begin() : oldest);
  }
  footprints_.push_back(std::move(footprint));
}

void AsyncUnits::bulk_copy(const Step& step, int lane) {
  const bool of_tensor = step.instruction.immediate != 0;
  const auto start = std::uint32_t(operand(step, 0, lane, 32));
  const int alignment = of_tensor ? kBoxAlignment : kChunkBytes;
  if (start % alignment)
    throw program_.finding(Problem::Misaligned, step, lane, {Space::Shared, start, 0}, alignment);
  Box box = of_tensor ? tensor_box(step, lane) : linear_box(step, lane);
  if (step.form.kind == Kind::BulkLoad) return bulk_load(step, lane, start, box);
  bulk_store(step, lane, start, box);
}

void AsyncUnits::bulk_load(const Step& step, int lane, std::uint32_t start, Box& box) {
  const Mark signalled = count_copy(step, lane, barrier_at(step, 1, lane), box.bytes);
  use_global(step, lane, box, signalled, false);
  if (box.map) use_map(box.map, signalled);
  std::vector<std::uint8_t> data(box.bytes);
  for (std::uint32_t at = 0; box.fills_with_nan && at < box.bytes; ++at)
    data[at] = kNanFill[at % 2];
  for (const Row& row : box.rows) {
    std::memcpy(&data[row.offset], host(row.address), row.size);
    for (std::uint32_t at = row.offset; box.rounds_to_tf32 && at < row.offset + row.size; at += 4) {
      static const Type tf32 = Type::parse("tf32");
      float value;
      std::memcpy(&value, &data[at], sizeof value);
      const Word rounded = encode(tf32, value);
      std::memcpy(&data[at], &rounded, sizeof value);
    }
  }
  for (std::uint32_t offset = 0; offset < box.bytes; offset += kChunkBytes) {
    const std::uint32_t at = swizzled(start + offset, box.swizzle);
    write_chunk(step, lane, at, signalled);
    std::memcpy(&program_.shared_.data[at], &data[offset], kChunkBytes);
  }
}

// The copy reads its map for as long as it reads or writes shared memory.
void AsyncUnits::use_map(Word address, const Mark& mark) {
  const Word end = address + sizeof(TensorMap);
  auto same = std::find_if(footprints_.begin(), footprints_.end(), [&](const Footprint& other) {
    return other.begin == address && other.end == end && other.mark.agent == mark.agent;
  });
  if (same != footprints_.end()) footprints_.erase(same);
  footprints_.push_back({mark, {{address, sizeof(TensorMap), 0}}, address, end, false, false});
}

void AsyncUnits::bulk_store(const Step& step, int lane, std::uint32_t start, Box& box) {
  BulkGroups& groups = bulk_groups_[step.warp.thread(lane)];
  if (!groups.read) groups.read = new_agent(), groups.written = new_agent();
  groups.last_read = mark(step, lane, groups.read, groups.committed + 1);
  Store store{mark(step, lane, groups.written, groups.committed + 1), {}, {}, {}};
  if (const std::string& name = step.form.reduction; !name.empty()) {
    Type type =
        box.element ? Type::parse(box.rounds_to_tf32 ? "f32" : box.element) : step.form.type;
    store.combining.type = store.combining.source_type = type;
    store.combining.combine = combination(name, type);
    if (!store.combining.combine)
      refuse(Problem::BadCopy, step, lane, "the type of its elements has no such reduction");
  }
  use_global(step, lane, box, store.mark, true);
  if (box.map) use_map(box.map, groups.last_read);

  store.data.resize(box.bytes);
  auto row = box.rows.begin();
  for (std::uint32_t offset = 0; offset < box.bytes; offset += kChunkBytes) {
    const std::uint32_t at = swizzled(start + offset, box.swizzle);
    const Doubt doubt = read_chunk(step, lane, at, groups.last_read);
    std::memcpy(&store.data[offset], &program_.shared_.data[at], kChunkBytes);
    while (row != box.rows.end() && row->offset + row->size <= offset) ++row;
    if (!doubt || row == box.rows.end() || row->offset > offset) continue;
    std::uint8_t twin[kChunkBytes];
    twin_chunk(at, twin);
    const std::uint32_t stored =
        std::min<std::uint32_t>(kChunkBytes, row->offset + row->size - offset);
    if (std::memcmp(twin, &store.data[offset], stored) != 0) program_.report_use(doubt, step, lane);
  }
  store.rows = std::move(box.rows);
  groups.stores.push_back(std::move(store));
}

// Until at most `immediate` groups are pending. Without `acquire`, only their reads are over.
void AsyncUnits::wait_bulk(const Step& step, int lane) {
  auto found = bulk_groups_.find(step.warp.thread(lane));
  if (found == bulk_groups_.end()) return;
  BulkGroups& groups = found->second;
  if (!groups.read || groups.committed <= step.instruction.immediate) return;
  const Time done = groups.committed - Time(step.instruction.immediate);
  step.warp.clock.learn(groups.read, done);
  if (!step.form.acquire) return;
  step.warp.clock.learn(groups.written, done);
  for (; !groups.stores.empty() && groups.stores[0].mark.access.time <= done;
       groups.stores.pop_front())
    land(groups.stores[0]);
}

void AsyncUnits::land(const Store& store) {
  const Form& form = store.combining;
  ++program_.device_.changes;
  for (const Row& row : store.rows) {
    if (!form.combine) std::memcpy(host(row.address), &store.data[row.offset], row.size);
    for (std::uint32_t at = 0; form.combine && at < row.size; at += form.type.bytes()) {
      Word old = 0, given = 0;
      std::memcpy(&old, host(row.address + at), form.type.bytes());
      std::memcpy(&given, &store.data[row.offset + at], form.type.bytes());
      const Word value = form.combine(form, old, given, 0, 0);
      std::memcpy(host(row.address + at), &value, form.type.bytes());
    }
  }
}

}  // namespace naiad::sim
