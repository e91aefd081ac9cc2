// Moves between the lanes of a warp in which only the active lanes take part.
//
// No result may also be a source.
#include <algorithm>

#include "code.hpp"

namespace naiad::sim {
namespace {

// The placement names, for each result and then each lane, the source and the lane to read. Where
// that lane is inactive, the last source gives the value.
void gather_lanes(const Operands& operands) {
  const Word* fallback = operands.source(operands.instruction.sources.size() - 1);
  for (std::size_t index = 0; index < operands.instruction.results.size(); ++index) {
    const Place* places = &operands.form.placement[index * operands.width];
    Word* result = operands.result(index);
    each_lane(operands.active, [&](int lane) {
      const Place& place = places[lane];
      bool present = operands.active >> place.lane & 1;
      result[lane] = present ? operands.source(place.operand)[place.lane] : fallback[lane];
    });
  }
}

// sources[0] as the lane numbered sources[1] has it, or sources[2] if that lane is inactive.
void pull_lane(const Operands& operands) {
  const Word *values = operands.source(0), *from = operands.source(1);
  each_lane(operands.active, [&](int lane) {
    int other = int(from[lane] & (operands.width - 1));
    operands.result(0)[lane] =
        operands.active >> other & 1 ? values[other] : operands.source(2)[lane];
  });
}

// Each lane sends sources[0] to the lane numbered sources[1]. The highest sender wins, and a lane
// that nobody sends to gets zero.
void push_lane(const Operands& operands) {
  Word received[kMaxLanes] = {};
  each_lane(operands.active, [&](int lane) {
    received[operands.source(1)[lane] & (operands.width - 1)] = operands.source(0)[lane];
  });
  each_lane(operands.active, [&](int lane) { operands.result(0)[lane] = received[lane]; });
}

void first_lane(const Operands& operands) {
  Word value = operands.source(0)[__builtin_ctzll(operands.active)];
  each_lane(operands.active, [&](int lane) { operands.result(0)[lane] = value; });
}

// Whether any source differs between a lane and its partner in the other half of the warp.
void halves_differ(const Operands& operands) {
  const int half = operands.width / 2;
  Word difference = 0;
  for (std::size_t index = 0; index < operands.instruction.sources.size(); ++index) {
    const Word* values = operands.source(index);
    for (int lane = 0; lane < half; ++lane) difference |= values[lane] ^ values[lane + half];
  }
  std::fill_n(operands.result(0), operands.width, operands.form.type.truncate(difference) != 0);
}

}  // namespace

const Operations& lane_permutations() {
  static const Operations operations = {
      {"gather_lanes", {gather_lanes, nullptr}},   {"pull_lane", {pull_lane, nullptr}},
      {"push_lane", {push_lane, nullptr}},         {"first_lane", {first_lane, nullptr}},
      {"halves_differ", {halves_differ, nullptr}},
  };
  return operations;
}

}  // namespace naiad::sim
