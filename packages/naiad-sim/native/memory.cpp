// One lane's reads and writes, with the checks on each byte.
#include "asynchronous.hpp"

namespace naiad::sim {
namespace {

// History is many times larger than the memory it describes, so a program keeps it for 4 MiB.
constexpr std::size_t kMaxPages = 32768;

std::uint8_t* host(Word address) { return reinterpret_cast<std::uint8_t*>(address); }

bool inside(Word offset, int size, Word total) {
  return offset <= total && Word(size) <= total - offset;
}

}  // namespace

Address resolve(Space space, Word address, std::uint32_t argument) {
  if (space == Space::Generic) {
    for (Space other : {Space::Shared, Space::Local, Space::Parameter})
      if (address >> kWindowShift == window(other) >> kWindowShift)
        return {other, address - window(other), 0};
    space = Space::Global;
  }
  if (space == Space::Global) return {space, address, argument};
  return {space, std::uint32_t(address), 0};
}

void Program::forget_global_history() {
  pages_.clear();
  last_page_ = {};
}

// Accesses are aligned, so none crosses a page.
History* Program::global_history(Word address) {
  Word number = address / Page::kBytes;
  if (!last_page_.second || last_page_.first != number) {
    if (pages_.size() == kMaxPages && !pages_.count(number)) forget_global_history();
    Page*& page = pages_[number];
    if (!page) {
      if (page_pool_.size() < pages_.size()) page_pool_.emplace_back();
      page = &page_pool_[pages_.size() - 1];
      *page = {};
    }
    last_page_ = {number, page};
  }
  return &last_page_.second->bytes[address % Page::kBytes];
}

void Program::check_bounds(const Step& step, int lane, Address address, int size, bool writes) {
  Range range{0, shared_.data.size(), true};
  if (address.space == Space::Global) range = device_.bounds(address.offset, address.argument);
  if (address.space == Space::Local) range.size = code_.local_bytes;
  if (address.space == Space::Parameter) range = {0, device_.launch.parameters.size(), false};
  if (!inside(address.offset - range.address, size, range.size))
    throw finding(writes ? Problem::StoreOutOfBounds : Problem::LoadOutOfBounds, step, lane,
                  address, size);
  if (writes && !range.writable) throw finding(Problem::ReadOnly, step, lane, address, size);
}

// The bytes of a global read that lie in bounds. The rest read as zero, with a warning.
std::pair<int, int> Program::readable_part(const Step& step, int lane, Address address, int size) {
  Range range = device_.bounds(address.offset, address.argument);
  if (inside(address.offset - range.address, size, range.size)) return {0, size};
  Finding outside = finding(Problem::LoadOutOfBounds, step, lane, address, size);
  if (device_.launch.strict_loads || address.argument == 0) throw outside;
  device_.warn(std::move(outside));
  auto clip = [&](Word edge) {
    return edge <= address.offset ? 0 : int(std::min<Word>(edge - address.offset, size));
  };
  return {clip(range.address), clip(range.address + range.size)};
}

void Program::read_global(const Step& step, int lane, const Address& address, int size,
                          Transfer& transfer) {
  std::uint8_t *data = transfer.data[lane], *twin = transfer.twin[lane];
  auto [begin, end] = readable_part(step, lane, address, size);
  std::memset(data, 0, kMaxAccessBytes);
  std::memset(twin, 0, kMaxAccessBytes);
  const Clock& clock = step.warp.clock;
  const Access access = clock.access(step.pc, lane, step.form.strong);
  History* history = global_history(address.offset);
  for (int at = begin; at < end; ++at) {
    Word offset = address.offset + at;
    data[at] = twin[at] = *host(offset);
    if (history[at].read_races(clock, access)) {
      twin[at] = twin_of(data[at], offset);
      if (!transfer.doubt)
        transfer.doubt =
            doubt(Problem::ReadAfterWrite, step, lane, address, &history[at].rival_write(access));
    }
    history[at].record_read(clock, access);
  }
  if (async_) async_->check_read(step, lane, address, size, transfer);
}

void Program::read(const Step& step, int lane, const Address& address, int size,
                   Transfer& transfer) {
  if (address.space == Space::Global) return read_global(step, lane, address, size, transfer);
  check_bounds(step, lane, address, size, false);
  std::uint8_t *data = transfer.data[lane], *twin = transfer.twin[lane];
  if (address.space == Space::Parameter) {
    std::memcpy(data, &device_.launch.parameters[address.offset], size);
    std::memcpy(twin, data, size);
    return;
  }
  const bool shared = address.space == Space::Shared;
  const Scratch& memory = shared ? shared_ : local_;
  const Word start =
      address.offset + (shared ? 0 : Word(step.warp.thread(lane)) * code_.local_bytes);
  const Clock& clock = step.warp.clock;
  const Access access = clock.access(step.pc, lane, step.form.strong);
  std::memcpy(data, &memory.data[start], size);
  std::memcpy(twin, data, size);
  for (int at = 0; at < size; ++at) {
    const Scratch::Byte& state = memory.state[start + at];
    History* history = shared ? &shared_history_[start + at] : nullptr;
    if (state.copies_in_flight || state.doubt == kNeverWritten) {
      twin[at] = twin_of(data[at], start + at);
      if (!transfer.doubt)
        transfer.doubt = state.copies_in_flight
                             ? doubt(Problem::ReadBeforeWait, step, lane, address, &history->write)
                             : doubt(Problem::Uninitialised, step, lane, address);
    } else if (shared && history->read_races(clock, access)) {
      throw finding(Problem::ReadAfterWrite, step, lane, address, size,
                    &history->rival_write(access));
    } else if (state.doubt) {
      twin[at] = state.twin;
      if (!transfer.doubt) transfer.doubt = state.doubt;
    }
    if (shared) history->record_read(clock, access);
  }
  if (shared && async_) async_->check_read(step, lane, address, size, transfer);
}

// Checks a write that changes the byte.
void Program::check_write(const Step& step, int lane, const Address& address,
                          const History& history) {
  const Clock& clock = step.warp.clock;
  const Access access = clock.access(step.pc, lane, step.form.strong);
  const bool global = address.space == Space::Global;
  if (const Access& rival = history.rival_write(access); clock.races(rival, access)) {
    Finding race = finding(Problem::WriteAfterWrite, step, lane, address, 1, &rival);
    // One store that names an address twice is a scatter, where any of the values may win.
    if (!global || code_.instructions[rival.pc].site != step.instruction.site) throw race;
    device_.warn(std::move(race));
  }
  // Threads that replicate a load discard their copies when the lowest of them updates the value.
  // One that uses its copy runs after the writer if it is in another warp, and is caught then.
  if (global && history.reads[0].time && history.reads[0].thread == access.thread) return;
  for (const Access& earlier : history.reads)
    if (clock.races(earlier, access))
      throw finding(Problem::WriteAfterRead, step, lane, address, 1, &earlier);
}

// The bounds have been checked.
void Program::write(const Step& step, int lane, const Address& address, int size,
                    const Transfer& transfer) {
  const std::uint8_t *data = transfer.data[lane], *twin = transfer.twin[lane];
  const Clock& clock = step.warp.clock;
  const Access access = clock.access(step.pc, lane, step.form.strong);
  if (address.space == Space::Global) {
    if (transfer.doubt && std::memcmp(data, twin, size) != 0)
      report_use(transfer.doubt, step, lane);
    History* history = global_history(address.offset);
    const bool changes = std::memcmp(host(address.offset), data, size) != 0;
    if (async_) async_->check_write(step, lane, address, size, changes);
    for (int at = 0; at < size; ++at) {
      if (changes) check_write(step, lane, address, history[at]);
      history[at].record_write(clock, access, changes);
    }
    std::memcpy(host(address.offset), data, size);
    device_.changes += changes;
    return;
  }
  const bool shared = address.space == Space::Shared;
  Scratch& memory = shared ? shared_ : local_;
  const Word start =
      address.offset + (shared ? 0 : Word(step.warp.thread(lane)) * code_.local_bytes);
  const bool differs = std::memcmp(&memory.data[start], data, size) != 0;
  if (shared && async_) async_->check_write(step, lane, address, size, differs);
  for (int at = 0; at < size; ++at) {
    Scratch::Byte& state = memory.state[start + at];
    if (shared) {
      History& history = shared_history_[start + at];
      if (state.copies_in_flight)
        throw finding(Problem::WriteBeforeWait, step, lane, address, size, &history.write);
      bool changes = differs || state.doubt == kNeverWritten;
      if (changes) check_write(step, lane, address, history);
      history.record_write(clock, access, changes);
    }
    state.doubt = transfer.doubt && twin[at] != data[at] ? transfer.doubt : 0;
    state.twin = twin[at];
  }
  std::memcpy(&memory.data[start], data, size);
}

}  // namespace naiad::sim
