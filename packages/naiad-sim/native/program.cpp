// Starts a program, gives its warps their turns, and words its findings.
#include "asynchronous.hpp"

namespace naiad::sim {
namespace {

constexpr std::uint64_t kInstructionsInWaitLoop = 32;

Word preset_value(Preset preset, const Launch& launch, const Dimensions& program, const Warp& warp,
                  int lane) {
  const Dimensions& block = launch.block;
  int axis = int(preset) % 3;
  std::uint32_t thread = warp.thread(lane);
  if (preset <= Preset::ThreadZ)
    return Dimensions{thread % block[0], thread / block[0] % block[1],
                      thread / block[0] / block[1]}[axis];
  if (preset <= Preset::BlockZ) return block[axis];
  if (preset <= Preset::ProgramZ) return program[axis];
  if (preset <= Preset::GridZ) return launch.grid[axis];
  if (preset == Preset::Lane) return lane;
  return preset == Preset::Warp ? warp.index : launch.dynamic_shared_bytes;
}

int thread_count(const Launch& launch) {
  return launch.block[0] * launch.block[1] * launch.block[2];
}

}  // namespace

Warp::Warp(int index, const Code& code)
    : index(index),
      width(code.warp_size),
      values(std::size_t(code.registers) * width, 0xdeadbeefdeadbeee),
      doubts(code.registers),
      arguments(values.size()),
      holds_pointer(code.registers),
      clock(index, width),
      copies(width),
      committed_groups(width) {
  std::fill_n(lanes(0), width, 0);
  for (auto [constant, value] : code.constants) std::fill_n(lanes(constant), width, value);
}

void Warp::prepare_twin(Register index) {
  twins.resize(values.size());
  if (!doubts[index]) std::copy_n(lanes(index), width, twin_lanes(index));
}

void Warp::settle_doubt(Register index, Doubt doubt) {
  if (std::equal(lanes(index), lanes(index) + width, twin_lanes(index))) doubt = 0;
  doubtful_registers += (doubt != 0) - (doubts[index] != 0);
  doubts[index] = doubt;
}

void Scratch::reset(std::size_t size) {
  data.assign(size, kPoison);
  state.assign(size, {kNeverWritten, 0, 0});
}

Program::Program(Device& device) : device_(device), code_(device.code) {
  for (int first = 0; first < thread_count(device.launch); first += code_.warp_size)
    warps_.emplace_back(int(warps_.size()), code_);
}

Program::~Program() = default;

void Program::start(Dimensions id) {
  const Launch& launch = device_.launch;
  id_ = id;
  for (Warp& warp : warps_) {
    int lanes = std::min(warp.width, thread_count(launch) - warp.thread(0));
    warp.alive = ~Mask(0) >> (kMaxLanes - lanes);
    warp.groups = {{warp.alive, code_.entry, Group::Ready}};
    warp.clock = Clock(warp.index, warp.width);
    std::fill(warp.doubts.begin(), warp.doubts.end(), 0);
    warp.doubtful_registers = 0;
    for (auto& copies : warp.copies) copies.clear();
    for (auto [index, preset] : code_.presets)
      for (int lane = 0; lane < warp.width; ++lane)
        warp.lanes(index)[lane] = preset_value(preset, launch, id, warp, lane);
  }
  live_warps_ = int(warps_.size());
  barriers_ = {};
  exited_ = {};
  released_at_.clear();
  shared_.reset(code_.static_shared_bytes + std::size_t(launch.dynamic_shared_bytes));
  shared_history_.assign(shared_.data.size(), {});
  local_.reset(std::size_t(code_.local_bytes) * thread_count(launch));
  forget_global_history();
  doubts_.resize(1);
  known_doubts_.clear();
  if (code_.asynchronous) async_ = std::make_unique<AsyncUnits>(*this);
}

// Each warp runs as far ahead of the next as it can, which is what exposes a missing barrier.
void Program::run_round() {
  bool ran = false, all_waited = true;
  all_released_ = false;
  for (Warp& warp : warps_) {
    const std::uint64_t before = device_.ticks;
    if (run_warp(warp)) {
      ran = true;
      all_waited &= warp.stalled && device_.ticks - before < kInstructionsInWaitLoop;
    }
    if (all_released_) break;
  }
  if (!ran) throw stuck(Problem::Deadlock);
  if (async_) finished() ? async_->finish() : async_->end_round(all_waited);
}

void Program::visit_state(const std::function<void(const void*, std::size_t)>& visit) const {
  auto visit_all = [&](const auto& items) { visit(items.data(), items.size() * sizeof items[0]); };
  for (const Warp& warp : warps_) visit_all(warp.groups);
  for (const Warp& warp : warps_) visit_all(warp.values);
  for (const Barrier& barrier : barriers_) visit(&barrier.warps, sizeof barrier.warps);
  visit_all(shared_.data);
  visit_all(local_.data);
}

Finding Program::stuck(Problem problem) const {
  std::vector<Event> places;
  for (bool moving : {true, false})
    for (const Warp& warp : warps_)
      for (const Group& group : warp.groups) {
        auto same_place = [&](const Event& place) { return place.pc == group.pc; };
        if ((group.state <= Group::Deferred) == moving &&
            std::none_of(places.begin(), places.end(), same_place))
          places.push_back({group.pc, warp.thread(__builtin_ctzll(group.lanes))});
      }
  return {problem, id_, places.front(), {places.begin() + 1, places.end()}, {}};
}

Finding Program::finding(Problem problem, const Step& step, int lane) const {
  return {problem, id_, {step.pc, step.warp.thread(lane)}, {}, {}};
}

Finding Program::finding(Problem problem, const Step& step, int lane, const Address& address,
                         int size, const Access* other) const {
  Finding result = finding(problem, step, lane);
  if (other) result.others = {{other->pc, int(other->thread)}};
  result.space = address.space;
  result.address = address.offset;
  result.size = size;
  std::uint32_t argument = address.argument;
  if (address.space == Space::Global) device_.bounds(address.offset, argument);
  result.range = int(argument) - 1;
  return result;
}

Doubt Program::doubt(Problem problem, const Step& step, int lane, const Address& address,
                     const Access* other) {
  Doubt& known = known_doubts_[{problem, step.pc, other ? other->pc : 0}];
  if (!known) {
    known = Doubt(doubts_.size());
    doubts_.push_back(finding(problem, step, lane, address, 1, other));
  }
  return known;
}

void Program::report_use(Doubt doubt, const Step& step, int lane) const {
  Finding result = doubts_[doubt];
  result.use = {step.pc, step.warp.thread(lane)};
  throw result;
}

void Program::require_reliable(const Step& step, Register index, int bits) {
  Warp& warp = step.warp;
  if (!warp.doubts[index]) return;
  each_lane(step.active, [&](int lane) {
    if ((warp.lanes(index)[lane] ^ warp.twin_lanes(index)[lane]) << (64 - bits))
      report_use(warp.doubts[index], step, lane);
  });
}

}  // namespace naiad::sim
