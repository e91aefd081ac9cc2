// Operations in which the lanes of a warp exchange values.
#include <algorithm>
#include <cmath>

#include "code.hpp"

namespace naiad::sim {
namespace {

using Lanes = std::array<Word, kMaxLanes>;

// Results are written last, because a result may be a source too.
template <class Compute>
void across_lanes(const Operands& operands, Compute compute) {
  Lanes results;
  each_lane(operands.active, [&](int lane) { results[lane] = compute(lane); });
  each_lane(operands.active, [&](int lane) { operands.result(0)[lane] = results[lane]; });
}

// The active lanes with which `lane` works.
Mask peers(const Operands& operands, int lane) {
  Register members = operands.instruction.members;
  return members ? operands.active & operands.lanes(members)[lane] : operands.active;
}

// sources[0] as the lane numbered sources[1] has it. A lane that takes no part gives all ones.
void read_lane(const Operands& operands) {
  across_lanes(operands, [&](int lane) {
    int from = int(operands.source(1)[lane] & (operands.width - 1));
    return peers(operands, lane) >> from & 1 ? operands.source(0)[from] : ~Word(0);
  });
}

template <class Test>
Mask peers_where(const Operands& operands, int lane, Test test) {
  Mask found = 0;
  each_lane(peers(operands, lane), [&](int peer) { found |= Mask(test(peer)) << peer; });
  return found;
}

void ballot(const Operands& operands) {
  const Word* votes = operands.source(0);
  across_lanes(operands, [&](int lane) {
    return peers_where(operands, lane, [&](int peer) { return votes[peer] & 1; });
  });
}

void match(const Operands& operands) {
  const Word* values = operands.source(0);
  across_lanes(operands, [&](int lane) {
    return peers_where(operands, lane, [&](int peer) {
      return operands.form.type.truncate(values[peer] ^ values[lane]) == 0;
    });
  });
}

void reduce(const Operands& operands) {
  const Word* values = operands.source(0);
  across_lanes(operands, [&](int lane) {
    Mask group = peers(operands, lane) | Mask(1) << lane;
    Word total = values[__builtin_ctzll(group)];
    each_lane(group & (group - 1), [&](int peer) {
      total = operands.form.combine(operands.form, total, values[peer], 0, 0);
    });
    return total;
  });
}

Word accumulator_bits(const Form& form, double sum) {
  const Type& type = form.type;
  if (type.fraction_bits == 23 && !std::isnan(sum)) return bit_cast<std::uint32_t>(float(sum));
  if (type.kind == Type::Float) return encode(type, sum);
  double limit = double(type.sign_bit());
  return type.truncate(Word(std::int64_t(form.finite ? std::clamp(sum, -limit, limit - 1) : sum)));
}

void matrix_product(const Operands& operands) {
  const Form& form = operands.form;
  const MatrixProduct& product = *form.product;
  thread_local std::vector<double> a, b, sums;
  gather(operands, product.a, product.a_type, a);
  gather(operands, product.b, product.b_type, b);
  gather(operands, product.c, form.source_type, sums);
  const int columns = product.columns;
  for (int row = 0; row < product.rows; ++row) {
    double* sum = &sums[row * columns];
    for (int step = 0; step < product.depth; ++step) {
      const double left = a[row * product.depth + step], *right = &b[step * columns];
      if (product.a_type.bits == 64)
        for (int at = 0; at < columns; ++at) sum[at] = std::fma(left, right[at], sum[at]);
      else
        for (int at = 0; at < columns; ++at) sum[at] += left * right[at];
    }
  }
  scatter(operands, product.d, sums);
}

}  // namespace

// Every supported integer product fits a double exactly, so one loop serves all types.
void gather(const Operands& operands, const Placement& placement, const Type& type,
            std::vector<double>& matrix) {
  matrix.resize(placement.size());
  for (std::size_t index = 0; index < placement.size(); ++index) {
    const Place& place = placement[index];
    Word bits = type.extend(operands.source(place.operand)[place.lane] >> place.shift);
    matrix[index] = type.kind == Type::Float ? decode(type, bits) : double(std::int64_t(bits));
  }
}

void scatter(const Operands& operands, const Placement& placement,
             const std::vector<double>& sums) {
  for (std::size_t index = 0; index < operands.instruction.results.size(); ++index)
    std::fill_n(operands.result(index), operands.width, 0);
  for (std::size_t index = 0; index < sums.size(); ++index) {
    const Place& place = placement[index];
    operands.result(place.operand)[place.lane] |= accumulator_bits(operands.form, sums[index])
                                                  << place.shift;
  }
}

const Operations& warp_operations() {
  static const Operations operations = {
      {"read_lane", {read_lane, nullptr}},
      {"ballot", {ballot, nullptr}},
      {"match", {match, nullptr}},
      {"reduce", {reduce, nullptr}},
      {"matrix_product", {matrix_product, nullptr}},
  };
  return operations;
}

}  // namespace naiad::sim
