// Products of a warp group, and the registers that its warps may use.
//
// Each warp computes its 16 rows when it starts a product. Its registers then belong to the product
// until its wait. A move may pass such a register on, since `ptxas` gives both ends one register.
//
// Sources: the descriptors of A (unless it is in registers) and of B, whether to accumulate, and
// the registers that the product's placements name.
#include "asynchronous.hpp"

namespace naiad::sim {
namespace {

constexpr int kWarpRows = 16, kCoreRows = 8, kFirstFragment = 3;
constexpr std::int64_t kRegisterFile = 65536, kMaxRegisters = 248;
// Bits of a product's `immediate`.
constexpr int kTransposesA = 1, kTransposesB = 2, kNegates = 4;

struct Descriptor {
  explicit Descriptor(Word bits)
      : start(field(bits)),
        leading(field(bits >> 16)),
        stride(field(bits >> 32)),
        swizzle(bits >> 62 ? 4 - int(bits >> 62) : 0) {}
  static std::uint32_t field(Word bits) { return std::uint32_t(bits & 0x3fff) * kChunkBytes; }

  // Chunk `along` of row `across`, where the rows run along K, or with `transposed` along M or N.
  std::uint32_t chunk(int across, int along, bool transposed) const {
    const std::uint32_t in_core = across % kCoreRows * (kChunkBytes << swizzle);
    const std::uint32_t core = across / kCoreRows;
    std::uint32_t offset;
    if (!swizzle)
      offset = transposed ? core * leading + along * stride : core * stride + along * leading;
    else if (transposed)
      offset = core * stride + (along >> swizzle) * leading + along % (1 << swizzle) * kChunkBytes;
    else
      offset = core * stride + along * kChunkBytes;
    return swizzled(start + in_core + offset, swizzle);
  }

  std::uint32_t start, leading, stride;
  int swizzle;
};

// Every value of a type of at most 16 bits.
const float* values_of(const Type& type) {
  thread_local std::map<std::tuple<int, int, int>, std::vector<float>> tables;
  std::vector<float>& table = tables[{type.kind, type.bits, type.exponent_bits}];
  for (Word bits = table.size(); bits < Word(1) << type.bits; ++bits)
    table.push_back(type.kind == Type::Float ? float(decode(type, bits))
                                             : float(std::int64_t(type.extend(bits))));
  return table.data();
}

void decode_chunk(const std::uint8_t* bytes, int bits, const float* values, double* to, int step) {
  if (bits == 8) {
    for (int at = 0; at < kChunkBytes; ++at) to[at * step] = values[bytes[at]];
  } else if (bits == 16) {
    std::uint16_t halves[kChunkBytes / 2];
    std::memcpy(halves, bytes, kChunkBytes);
    for (int at = 0; at < kChunkBytes / 2; ++at) to[at * step] = values[halves[at]];
  } else {
    constexpr std::uint32_t kTf32Bits = 0xffffe000;
    std::uint32_t words[kChunkBytes / 4];
    std::memcpy(words, bytes, kChunkBytes);
    for (int at = 0; at < kChunkBytes / 4; ++at)
      to[at * step] = bit_cast<float>(words[at] & kTf32Bits);
  }
}

void multiply(const double* a, const double* b, double* sums, int columns, int depth) {
  using Pair = double __attribute__((vector_size(16), aligned(8)));
  constexpr int kPairs = 4;
  for (int column = 0; column < columns; column += 2 * kPairs)
    for (int row = 0; row < kWarpRows; row += 2) {
      Pair* totals[2] = {reinterpret_cast<Pair*>(sums + row * columns + column),
                         reinterpret_cast<Pair*>(sums + (row + 1) * columns + column)};
      Pair block[2][kPairs];
#pragma GCC unroll 8
      for (int at = 0; at < 2 * kPairs; ++at) block[at % 2][at / 2] = totals[at % 2][at / 2];
      for (int step = 0; step < depth; ++step) {
        const Pair* right = reinterpret_cast<const Pair*>(b + step * columns + column);
#pragma GCC unroll 8
        for (int at = 0; at < 2 * kPairs; ++at)
          block[at % 2][at / 2] += a[(row + at % 2) * depth + step] * right[at / 2];
      }
#pragma GCC unroll 8
      for (int at = 0; at < 2 * kPairs; ++at) totals[at % 2][at / 2] = block[at % 2][at / 2];
    }
}

}  // namespace

AsyncUnits::WarpGroup& AsyncUnits::group_of(const Step& step) {
  if (std::size_t(step.warp.index / kGroupWarps) >= groups_.size())
    refuse(Problem::GroupDivergence, step, first_lane(step),
           "its warp group has fewer than 4 warps");
  return groups_[step.warp.index / kGroupWarps];
}

void AsyncUnits::track_registers(const Step& step) {
  WarpState& state = warps_[step.warp.index];
  const Instruction& instruction = step.instruction;
  auto touch = [&](const RegisterUse& use, const char* what) {
    refuse(Problem::RegisterInFlight, step, first_lane(step), what,
           {{use.pc, step.warp.thread(first_lane(step))}});
  };
  const RegisterUse* moved = nullptr;
  if (state.finished < state.started)
    for (Register source : instruction.sources) {
      const RegisterUse& use = state.registers[source];
      if (use.receives <= state.finished) continue;
      if (!step.form.moves) touch(use, "read of an accumulator");
      moved = &use;
    }
  for (Register result : instruction.results) {
    RegisterUse& use = state.registers[result];
    if (use.lent > state.finished && !moved) {
      const Word *old = step.warp.lanes(result), *end = old + step.warp.width;
      if (!step.form.moves || !std::equal(old, end, step.warp.lanes(instruction.sources[0])))
        touch(use, use.receives ? "write to an accumulator" : "write to a register of A");
      continue;
    }
    if (moved) use.pc = moved->pc;
    use.receives = moved ? moved->receives : 0;
    // A move makes no instruction of its own, or one that `ptxas` puts where it is safe.
    use.changed = step.form.moves ? 0 : state.fences + 1;
    use.written_at = step.pc;
  }
}

void AsyncUnits::lend_registers(const Step& step, bool accumulates) {
  WarpState& state = warps_[step.warp.index];
  const std::vector<Register>&sources = step.instruction.sources,
        &results = step.instruction.results;
  const int lane = first_lane(step), thread = step.warp.thread(lane);
  if (state.fences == 0) refuse(Problem::MissingProductFence, step, lane, "");
  for (std::size_t index = kFirstFragment; index < sources.size(); ++index) {
    RegisterUse& use = state.registers[sources[index]];
    const bool is_sum = index >= sources.size() - results.size();
    if (use.changed > state.fences && (accumulates || !is_sum))
      refuse(Problem::MissingProductFence, step, lane, "", {{use.written_at, thread}});
    if (use.receives > state.finished) {
      const MatrixProduct& other = *program_.code_.instructions[use.pc].form->product;
      if (!is_sum || other.columns != step.form.product->columns)
        refuse(Problem::RegisterInFlight, step, lane, "read of an accumulator", {{use.pc, thread}});
    }
    use.lent = state.started;
    use.receives = is_sum ? state.started : 0;
    use.pc = step.pc;
  }
}

// Row-major: the warp's rows of A, or all of B.
Doubt AsyncUnits::read_matrix(const Step& step, Word bits, bool is_b, const Mark& mark,
                              std::vector<double>& matrix, bool twins) {
  const MatrixProduct& product = *step.form.product;
  const int lane = first_lane(step);
  if (bits >> 49 & 7) refuse(Problem::BadOperand, step, lane, "the simulator has no base offsets");
  const Descriptor descriptor(bits);
  const Type& type = is_b ? product.b_type : product.a_type;
  const float* values = type.bits <= 16 ? values_of(type) : nullptr;
  const bool transposed = step.instruction.immediate & (is_b ? kTransposesB : kTransposesA);
  const int extent = is_b ? product.columns : kWarpRows, in_chunk = kChunkBytes / type.bytes();
  const int first = is_b ? 0 : step.warp.index % kGroupWarps * kWarpRows;
  const int outer_step = is_b ? 1 : product.depth, depth_step = is_b ? extent : 1;
  matrix.resize(std::size_t(extent) * product.depth);
  Doubt doubt = 0;
  for (int outer = 0; outer < extent; outer += transposed ? in_chunk : 1)
    for (int k = 0; k < product.depth; k += transposed ? 1 : in_chunk) {
      const std::uint32_t at = transposed ? descriptor.chunk(k, (first + outer) / in_chunk, true)
                                          : descriptor.chunk(first + outer, k / in_chunk, false);
      std::uint8_t twin[kChunkBytes];
      if (twins)
        twin_chunk(at, twin);
      else if (Doubt found = read_chunk(step, lane, at, mark))
        doubt = found;
      decode_chunk(twins ? twin : &program_.shared_.data[at], type.bits, values,
                   &matrix[outer * outer_step + k * depth_step],
                   transposed ? outer_step : depth_step);
    }
  return doubt;
}

void AsyncUnits::start_product(const Step& step) {
  Warp& warp = step.warp;
  WarpGroup& group = group_of(step);
  WarpState& state = warps_[warp.index];
  const Instruction& instruction = step.instruction;
  const MatrixProduct& product = *step.form.product;
  const int lane = first_lane(step);
  Word given[kFirstFragment];
  for (int source = 0; source < kFirstFragment; ++source) {
    const int bits = source < 2 ? 64 : 1;
    given[source] = operand(step, source, lane, bits);
    each_lane(step.active, [&](int other) {
      if (operand(step, source, other, bits) != given[source])
        refuse(Problem::GroupDivergence, step, other, "its lanes give different operands");
    });
  }

  const Product started{step.pc, {given[0], given[1]}};
  const std::size_t position = state.started++ - group.started_by_all;
  if (position == group.products.size()) group.products.push_back(started);
  const Product& first = group.products[position];
  if (first.pc != step.pc || first.descriptors[0] != given[0] || first.descriptors[1] != given[1])
    refuse(Problem::GroupDivergence, step, lane, "its warps start different products");
  const auto members = warps_.begin() + warp.index / kGroupWarps * kGroupWarps;
  if (std::all_of(members, members + kGroupWarps,
                  [&](const WarpState& member) { return member.started > group.started_by_all; })) {
    group.products.pop_front();
    ++group.started_by_all;
  }
  const bool accumulates = given[2];
  lend_registers(step, accumulates);
  state.waits_before_product = state.waits;

  const Mark reading = mark(step, lane, group.agent, state.started);
  thread_local std::vector<double> a, b, sums;
  Doubt doubt = 0;
  auto read_operands = [&](const Operands& operands, bool twins) {
    Doubt of_a = 0;
    if (product.a.empty())
      of_a = read_matrix(step, given[0], false, reading, a, twins);
    else
      gather(operands, product.a, product.a_type, a);
    const Doubt of_b = read_matrix(step, given[1], true, reading, b, twins);
    if (of_a || of_b) doubt = of_a ? of_a : of_b;
  };
  auto compute = [&](const Operands& operands) {
    if (instruction.immediate & kNegates)
      for (double& value : a) value = -value;
    if (accumulates)
      gather(operands, product.c, step.form.type, sums);
    else
      sums.assign(product.c.size(), 0);
    multiply(a.data(), b.data(), sums.data(), product.columns, product.depth);
    scatter(operands, product.d, sums);
  };
  const Operands values{instruction, step.form, warp.values.data(), warp.width, step.active};
  read_operands(values, false);
  const std::size_t inputs =
      instruction.sources.size() - (accumulates ? 0 : instruction.results.size());
  for (std::size_t index = kFirstFragment; index < inputs && !doubt; ++index)
    doubt = warp.doubts[instruction.sources[index]];
  if (doubt)
    for (Register source : instruction.sources) warp.prepare_twin(source);
  compute(values);
  if (doubt) {
    const Operands twins{instruction, step.form, warp.twins.data(), warp.width, step.active};
    read_operands(twins, true);
    compute(twins);
  }
  for (Register result : instruction.results) {
    if (doubt || warp.doubts[result]) warp.settle_doubt(result, doubt);
  }
}

// The last product of the groups that a wait for all but `immediate` of them covers.
Time AsyncUnits::awaited_product(const Step& step) const {
  const WarpState& state = warps_[step.warp.index];
  const auto pending = std::size_t(step.instruction.immediate);
  return state.groups.size() > pending ? state.groups[state.groups.size() - pending - 1]
                                       : state.finished;
}

// The four warps share one pass over B, so a product has read all its operands when one is done.
void AsyncUnits::wait_products(const Step& step) {
  WarpState& state = warps_[step.warp.index];
  state.finished = awaited_product(step);
  while (state.groups.size() > std::size_t(step.instruction.immediate)) state.groups.pop_front();
  step.warp.clock.learn(group_of(step).agent, state.finished);
  for (int member = 0; member < kGroupWarps; ++member) {
    const WarpState& other = warps_[step.warp.index / kGroupWarps * kGroupWarps + member];
    step.warp.clock.learn(other.waiter, other.waits_before_product);
  }
}

// Sources: the registers that each thread is to have, and those that it starts with, if stated.
// `immediate` is set for an increase, which waits until other warps have given up enough.
bool AsyncUnits::resize_registers(const Step& step) {
  const int lane = first_lane(step);
  group_of(step);
  std::int64_t& limit = warps_[step.warp.index].register_limit;
  if (!limit) {
    const auto threads = std::int64_t(warps_.size()) * step.warp.width;
    limit = std::min(kRegisterFile / threads / 8 * 8, kMaxRegisters);
    if (auto stated = std::int64_t(operand(step, 1, lane, 32))) limit = std::min(limit, stated);
  }
  const std::int64_t more = std::int64_t(operand(step, 0, lane, 32)) - limit;
  if (step.instruction.immediate ? more < 0 : more > 0)
    refuse(Problem::BadOperand, step, lane,
           "the thread has " + std::to_string(limit) + " registers");
  if (more > spare_registers_) return false;
  spare_registers_ -= more;
  limit += more;
  return true;
}

}  // namespace naiad::sim
