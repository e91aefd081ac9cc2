// Loads, stores, atomics and asynchronous copies of a whole warp, and the traffic they cause.
#include "asynchronous.hpp"

namespace naiad::sim {
namespace {

constexpr int kSectorBytes = 32;
constexpr int kMaxBanks = 64, kBankBytes = 4;
constexpr int kRowBytes = 16, kRowElements = 8;

Word get(const std::uint8_t* bytes, int size) {
  Word value = 0;
  std::memcpy(&value, bytes, size);
  return value;
}

int distinct(Word* begin, Word* end) {
  std::sort(begin, end);
  return int(std::unique(begin, end) - begin);
}

// The lanes that name the rows of a matrix access.
Step row_lanes(const Step& step) {
  Mask rows = ~Mask(0) >> (kMaxLanes - step.form.placement.size() / kRowElements);
  return {step.warp, step.pc, step.instruction, step.form, rows};
}

// Calls `copy(bytes in registers, bytes in memory)` for each 16-bit element and for its twin.
template <class Copy>
void each_matrix_element(const Form& form, Transfer& registers, Transfer& rows, Copy copy) {
  for (std::size_t index = 0; index < form.placement.size(); ++index) {
    const Place& place = form.placement[index];
    int in_lane = place.operand * 4 + place.shift / 8, in_row = index % kRowElements * 2;
    copy(&registers.data[place.lane][in_lane], &rows.data[index / kRowElements][in_row]);
    copy(&registers.twin[place.lane][in_lane], &rows.twin[index / kRowElements][in_row]);
  }
}

}  // namespace

void Program::locate(const Step& step, int source, Space space, int size, Addresses& addresses) {
  Register base = step.instruction.sources[source];
  require_reliable(step, base, space == Space::Global || space == Space::Generic ? 64 : 32);
  Word offset = source == 0 ? step.instruction.immediate : 0;
  const int alignment = source == 0 && step.form.alignment ? step.form.alignment : size;
  each_lane(step.active, [&](int lane) {
    addresses[lane] =
        resolve(space, step.warp.lanes(base)[lane] + offset, step.warp.argument_lanes(base)[lane]);
    if (addresses[lane].offset & (alignment - 1))
      throw finding(Problem::Misaligned, step, lane, addresses[lane], size);
  });
  count_traffic(step, addresses, size);
}

// Shared memory serves one word of each bank at a time: with 32 banks, 32 lanes of 4-byte accesses,
// 16 lanes of 8-byte ones or 8 of 16-byte ones. Each further word in one bank costs another turn.
void Program::count_traffic(const Step& step, const Addresses& addresses, int size) {
  Counts& counts = device_.outcome.counts[step.pc];
  Word units[kMaxLanes];
  int count = 0;
  Mask shared = 0;
  each_lane(step.active, [&](int lane) {
    const Address& address = addresses[lane];
    shared |= Mask(address.space == Space::Shared) << lane;
    if (address.space != Space::Global) return;
    // A GPU's allocations start on a sector, wherever the host's allocator has put these.
    Word start = address.argument ? device_.launch.ranges[address.argument - 1].address : 0;
    units[count++] = (address.offset - start % kSectorBytes) / kSectorBytes;
  });
  counts.global_sectors += distinct(units, units + count);
  const int unit_bytes = std::max(size, kBankBytes),
            lanes_in_turn = code_.banks * kBankBytes / unit_bytes;
  for (int first = 0; shared && first < step.warp.width; first += lanes_in_turn) {
    count = 0;
    each_lane(shared & ~Mask(0) >> (kMaxLanes - lanes_in_turn) << first,
              [&](int lane) { units[count++] = addresses[lane].offset / unit_bytes; });
    int in_bank[kMaxBanks] = {}, turns = 1;
    for (int index = 0, end = distinct(units, units + count); index < end; ++index)
      turns = std::max(turns, ++in_bank[units[index] % lanes_in_turn]);
    counts.bank_conflicts += turns - 1;
  }
}

// Lays the sources after the address end to end.
void Program::collect(const Step& step, Transfer& transfer) {
  Warp& warp = step.warp;
  const int size = step.form.type.bytes();
  for (std::size_t index = 1; index < step.instruction.sources.size(); ++index) {
    Register source = step.instruction.sources[index];
    const Word* twins = warp.doubts[source] ? warp.twin_lanes(source) : warp.lanes(source);
    if (!transfer.doubt) transfer.doubt = warp.doubts[source];
    each_lane(step.active, [&](int lane) {
      std::memcpy(&transfer.data[lane][(index - 1) * size], &warp.lanes(source)[lane], size);
      std::memcpy(&transfer.twin[lane][(index - 1) * size], &twins[lane], size);
    });
  }
}

void Program::deliver(const Step& step, const Transfer& transfer) {
  Warp& warp = step.warp;
  const Type& type = step.form.type;
  const int size = type.bytes();
  auto element = [&](const std::uint8_t* bytes) {
    return type.kind == Type::Signed ? type.extend(get(bytes, size)) : get(bytes, size);
  };
  int at = 0;
  for (Register result : step.instruction.results) {
    Doubt doubt = transfer.doubt ? transfer.doubt : warp.doubts[result];
    if (doubt) warp.prepare_twin(result);
    each_lane(step.active, [&](int lane) {
      warp.lanes(result)[lane] = element(&transfer.data[lane][at]);
      if (doubt) warp.twin_lanes(result)[lane] = element(&transfer.twin[lane][at]);
      if (warp.holds_pointer[result]) warp.argument_lanes(result)[lane] = 0;
    });
    if (doubt) warp.settle_doubt(result, doubt);
    at += size;
  }
}

void Program::load(const Step& step) {
  Warp& warp = step.warp;
  const int size = step.form.type.bytes() * int(step.instruction.results.size());
  Addresses addresses;
  Transfer transfer;
  locate(step, 0, step.form.space, size, addresses);
  each_lane(step.active, [&](int lane) {
    read(step, lane, addresses[lane], size, transfer);
    if (step.form.strong) order_strong_access(step, addresses[lane], true, false);
  });
  deliver(step, transfer);
  if (step.form.strong) {
    warp.polled = true;
    ++device_.polls;
  }
  if (step.form.space != Space::Parameter || step.form.type.bits != 64) return;
  for (Register result : step.instruction.results)
    each_lane(step.active, [&](int lane) {
      std::uint32_t argument =
          device_.argument_at(int(addresses[lane].offset), warp.lanes(result)[lane]);
      warp.argument_lanes(result)[lane] = argument;
      warp.holds_pointer[result] |= argument != 0;
      addresses[lane].offset += sizeof(Word);
    });
}

void Program::store(const Step& step) {
  const int size = step.form.type.bytes() * int(step.instruction.sources.size() - 1);
  Addresses addresses;
  Transfer transfer;
  locate(step, 0, step.form.space, size, addresses);
  collect(step, transfer);
  each_lane(step.active, [&](int lane) { check_bounds(step, lane, addresses[lane], size, true); });
  each_lane(step.active, [&](int lane) {
    write(step, lane, addresses[lane], size, transfer);
    if (step.form.strong) order_strong_access(step, addresses[lane], false, true);
  });
}

// Each result has one source after the address, or two for a compare-and-swap.
void Program::atomic(const Step& step) {
  const Form& form = step.form;
  const int elements = int(step.instruction.results.size()), bytes = form.type.bytes();
  const int size = elements * bytes;
  const bool swaps = int(step.instruction.sources.size()) - 1 > elements;
  Addresses addresses;
  Transfer operands, before, after;
  locate(step, 0, form.space, size, addresses);
  collect(step, operands);
  each_lane(step.active, [&](int lane) { check_bounds(step, lane, addresses[lane], size, true); });
  auto combine = [&](const std::uint8_t* old, const std::uint8_t* given, std::uint8_t* updated) {
    for (int at = 0; at < size; at += bytes) {
      Word value = form.combine(form, get(old + at, bytes), get(given + at, bytes),
                                swaps ? get(given + bytes, bytes) : 0, 0);
      std::memcpy(updated + at, &value, bytes);
    }
  };
  bool polls = false;
  each_lane(step.active, [&](int lane) {
    order_strong_access(step, addresses[lane], true, false);
    read(step, lane, addresses[lane], size, before);
    combine(before.data[lane], operands.data[lane], after.data[lane]);
    combine(before.twin[lane], operands.twin[lane], after.twin[lane]);
    after.doubt = before.doubt ? before.doubt : operands.doubt;
    write(step, lane, addresses[lane], size, after);
    polls |= std::memcmp(before.data[lane], after.data[lane], size) == 0;
  });
  each_lane(step.active,
            [&](int lane) { order_strong_access(step, addresses[lane], false, true); });
  deliver(step, before);
  step.warp.polled |= polls;
  device_.polls += polls;
}

void Program::load_matrix(const Step& step) {
  const Step naming = row_lanes(step);
  Addresses addresses;
  Transfer rows, registers;
  locate(naming, 0, step.form.space, kRowBytes, addresses);
  each_lane(naming.active, [&](int lane) {
    if (addresses[lane].space != Space::Shared) throw finding(Problem::BadOperand, step, lane);
    read(naming, lane, addresses[lane], kRowBytes, rows);
  });
  each_matrix_element(step.form, registers, rows,
                      [](auto* to, auto* from) { std::memcpy(to, from, 2); });
  registers.doubt = rows.doubt;
  deliver(step, registers);
}

void Program::store_matrix(const Step& step) {
  const Step naming = row_lanes(step);
  Addresses addresses;
  Transfer rows, registers;
  locate(naming, 0, step.form.space, kRowBytes, addresses);
  collect(step, registers);
  each_matrix_element(step.form, registers, rows,
                      [](auto* from, auto* to) { std::memcpy(to, from, 2); });
  rows.doubt = registers.doubt;
  each_lane(naming.active, [&](int lane) {
    if (addresses[lane].space != Space::Shared) throw finding(Problem::BadOperand, step, lane);
    check_bounds(step, lane, addresses[lane], kRowBytes, true);
    write(naming, lane, addresses[lane], kRowBytes, rows);
  });
}

void Program::copy_local(const Step& step) {
  const int size = int(step.instruction.immediate);
  each_lane(step.active, [&](int lane) {
    Word starts[2];
    for (int index : {0, 1}) {
      Address address =
          resolve(Space::Local, step.warp.lanes(step.instruction.sources[index])[lane], 0);
      check_bounds(step, lane, address, size, index == 0);
      starts[index] = address.offset + Word(step.warp.thread(lane)) * code_.local_bytes;
    }
    std::memmove(&local_.data[starts[0]], &local_.data[starts[1]], size);
    std::memmove(&local_.state[starts[0]], &local_.state[starts[1]], size * sizeof(Scratch::Byte));
  });
}

// The copy may land at any time from now until its wait. So it must not race with earlier accesses,
// and its destination is poison until then.
void Program::copy_async(const Step& step) {
  Warp& warp = step.warp;
  const int size = step.form.copy_bytes;
  const Word* source_bytes = warp.lanes(step.instruction.sources[2]);
  require_reliable(step, step.instruction.sources[2], 32);
  Mask reading = 0;
  each_lane(step.active, [&](int lane) {
    if (std::uint32_t(source_bytes[lane]) > std::uint32_t(size))
      throw finding(Problem::BadOperand, step, lane);
    reading |= Mask(std::uint32_t(source_bytes[lane]) != 0) << lane;
  });
  Addresses to, from;
  locate(step, 0, Space::Shared, size, to);
  locate({warp, step.pc, step.instruction, step.form, reading}, 1, Space::Global, size, from);
  Transfer transfer;
  each_lane(step.active, [&](int lane) {
    check_bounds(step, lane, to[lane], size, true);
    if (async_) async_->check_write(step, lane, to[lane], size, true);
    AsyncCopy copy{
        step.pc, std::uint32_t(to[lane].offset), warp.committed_groups[lane], size, 0, {}, {}};
    if (reading >> lane & 1) {
      read_global(step, lane, from[lane], int(std::uint32_t(source_bytes[lane])), transfer);
      copy.doubt = transfer.doubt;
      std::memcpy(copy.data, transfer.data[lane], size);
      std::memcpy(copy.twin, transfer.twin[lane], size);
    }
    const Access access = warp.clock.access(step.pc, lane, false);
    for (std::uint32_t at = copy.destination; at < copy.destination + size; ++at) {
      Scratch::Byte& state = shared_.state[at];
      History& history = shared_history_[at];
      // Several threads may copy the same value to one place.
      bool replicates = history.write.pc == step.pc && warp.clock.races(history.write, access) &&
                        state.twin == copy.data[at - copy.destination];
      if (!replicates) {
        if (state.copies_in_flight)
          throw finding(Problem::WriteBeforeWait, step, lane, to[lane], size, &history.write);
        check_write(step, lane, to[lane], history);
      }
      history.record_write(warp.clock, access, true);
      ++state.copies_in_flight;
      state.twin = copy.data[at - copy.destination];
      shared_.data[at] = kPoison;
    }
    warp.copies[lane].push_back(copy);
  });
}

void Program::wait_copies(const Step& step) {
  Warp& warp = step.warp;
  each_lane(step.active, [&](int lane) {
    std::deque<AsyncCopy>& copies = warp.copies[lane];
    for (; !copies.empty(); copies.pop_front()) {
      const AsyncCopy& copy = copies.front();
      if (warp.committed_groups[lane] - copy.group <= step.instruction.immediate) break;
      land_copy(warp, lane, copy);
    }
  });
}

void Program::land_copy(const Warp& warp, int lane, const AsyncCopy& copy) {
  for (int at = 0; at < copy.size; ++at) {
    Scratch::Byte& state = shared_.state[copy.destination + at];
    History& history = shared_history_[copy.destination + at];
    history.write = history.plain_write = warp.clock.access(copy.pc, lane, false);
    shared_.data[copy.destination + at] = copy.data[at];
    --state.copies_in_flight;
    state.twin = copy.twin[at];
    state.doubt = copy.twin[at] != copy.data[at] ? copy.doubt : 0;
  }
}

}  // namespace naiad::sim
