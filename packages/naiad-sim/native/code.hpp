// The engine's own instruction set. A decoder translates a vendor's code into it.
//
// Every operand is a register: constants and thread ids are registers that the engine presets.
// Register 0 always holds zero and, where an operand is optional, stands for "none".
#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "formats.hpp"

namespace naiad::sim {

using Mask = std::uint64_t;  // one bit for each lane of a warp
using Register = std::uint32_t;

constexpr int kMaxLanes = 64;
constexpr int kMaxWarps = 32;
constexpr int kMaxThreads = 1024;
constexpr int kMaxAccessBytes = 32;
constexpr int kMaxCopyBytes = 16;
constexpr int kBarriers = 16;
constexpr std::uint32_t kMaxInstructions = 1 << 20;

template <class Visit>
void each_lane(Mask lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1) visit(__builtin_ctzll(lanes));
}

enum class Space : std::uint8_t { Generic, Global, Shared, Local, Parameter };

// A generic address in a space other than global memory lies in a window that no host address does.
constexpr int kWindowShift = 56;
constexpr Word window(Space space) { return (Word(0x70) + Word(space)) << kWindowShift; }

enum class Kind : std::uint8_t {
  Compute,     // results = handler(sources)
  Load,        // results = memory[sources[0] + immediate]
  Store,       // memory[sources[0] + immediate] = sources[1...]
  Atomic,      // results = memory; memory = combine(memory, sources[1...])
  LoadMatrix,  // the first lanes name 16-byte rows, which `placement` deals out to all lanes
  StoreMatrix,
  CopyLocal,  // `immediate` bytes from local address sources[1] to sources[0]
  CopyAsync,  // to shared sources[0] from global sources[1]; zeros after sources[2] bytes
  CommitCopies,
  WaitCopies,  // until at most `immediate` groups are pending
  Fence,
  // The work of `AsyncUnits`, whose files describe the operands.
  ProxyFence,
  AcquireTensorMap,
  InitialiseBarrier,
  ArriveAtBarrier,
  ArriveAfterCopies,
  TestBarrier,
  BulkLoad,
  BulkStore,
  CommitBulk,
  WaitBulk,
  FenceProducts,
  StartProduct,
  CommitProducts,
  WaitProducts,
  SetRegisters,
  // Control.
  Branch,    // to `immediate`
  BranchTo,  // to sources[0]
  Exit,
  Trap,
  Barrier,  // number sources[0], of sources[1] threads or all; results count sources[2]
  BarrierArrive,
  WarpBarrier,
  Clock,
  HostCall,  // results = the host's function number `immediate` of the sources
};

constexpr bool is_asynchronous(Kind kind) {
  return kind >= Kind::ProxyFence && kind <= Kind::SetRegisters;
}

// Where one element of a matrix lives: a bit position in one lane of one of its registers.
struct Place {
  int lane, operand, shift;
};
using Placement = std::vector<Place>;  // row-major

// D = A B + C over a warp. The sources are the registers of A, then B, then C.
struct MatrixProduct {
  int rows, columns, depth;
  Type a_type, b_type;
  Placement a, b, c, d;
};

struct Form;
struct Operands;
using LaneFunction = Word (*)(const Form&, Word, Word, Word, Word);
using Handler = void (*)(const Operands&);

// What an instruction does, apart from its operands.
struct Form {
  Kind kind = Kind::Compute;
  Handler handler = nullptr;
  LaneFunction combine = nullptr;  // of atomics and warp reductions
  Type type, source_type;
  Rounding rounding = Rounding::NearestEven;
  bool flush_sources = false, flush_result = false;
  bool saturate = false;  // integers to their range, floats to [0, 1]
  bool finite = false, relu = false;
  int relation = 0;  // a comparison is true for these of less 1, equal 2, greater 4, unordered 8
  Space space = Space::Generic;
  int copy_bytes = 0;
  int alignment = 0;  // of the address sources[0], where that is less than the size of the access
  bool strong = false, acquire = false, release = false;  // strong accesses never race
  unsigned pointer_sources = 0;  // the sources whose argument bounds the result inherits
  bool selects = false;          // the result is one of the first two sources, by the third
  bool moves = false;            // the results are the sources' bits
  std::string reduction;         // of a bulk store, whose type may be known only when it runs
  Placement placement;
  std::shared_ptr<const MatrixProduct> product;
};

struct Instruction {
  const Form* form;
  std::vector<Register> results, sources;
  Register guard;  // lanes run the instruction where this differs from `guard_negated`
  bool guard_negated;
  Register members;  // the lanes that must run it together
  std::int64_t immediate;
  std::uint32_t site;  // equal for instructions that come from one place in the source
};

// The registers of one warp, as a handler sees them.
struct Operands {
  const Instruction& instruction;
  const Form& form;
  Word* file;
  int width;
  Mask active;

  Word* lanes(Register index) const { return file + std::size_t(index) * width; }
  Word* result(std::size_t index) const { return lanes(instruction.results[index]); }
  const Word* source(std::size_t index) const {
    return lanes(index < instruction.sources.size() ? instruction.sources[index] : 0);
  }
};

enum class Preset : std::uint8_t {
  ThreadX,
  ThreadY,
  ThreadZ,
  BlockX,
  BlockY,
  BlockZ,
  ProgramX,
  ProgramY,
  ProgramZ,
  GridX,
  GridY,
  GridZ,
  Lane,
  Warp,
  DynamicSharedBytes,
};

// One kernel with the functions that it calls.
struct Code {
  int warp_size = 32;
  Register registers = 1;
  std::uint32_t entry = 0;
  std::uint32_t static_shared_bytes = 0, local_bytes = 0;
  std::vector<Instruction> instructions;
  std::vector<std::pair<Register, Word>> constants;
  std::vector<std::pair<Register, Preset>> presets;
  std::vector<std::shared_ptr<const Form>> forms;  // keeps the instructions' forms alive
  bool asynchronous = false;                       // some instruction is
  bool lockstep = false;              // no lane of a warp runs on while another is in a loop
  bool barriers_need_fences = false;  // a barrier orders only what came before a releasing fence
  int banks = 32;                     // of shared memory, at most 64
};

struct Operation {
  Handler handler;
  LaneFunction function;  // null where lanes exchange values
};
using Operations = std::map<std::string, Operation>;

const Operations& integer_operations();
const Operations& float_operations();
const Operations& warp_operations();
const Operations& lane_permutations();
const Operations& library_operations();

// A matrix from an instruction's sources, and sums of the form's type into its results.
void gather(const Operands& operands, const Placement& placement, const Type& type,
            std::vector<double>& matrix);
void scatter(const Operands& operands, const Placement& placement, const std::vector<double>& sums);

template <LaneFunction function>
void run_lanes(const Operands& operands) {
  const Word *a = operands.source(0), *b = operands.source(1);
  const Word *c = operands.source(2), *d = operands.source(3);
  Word* result = operands.result(0);
  const Form& form = operands.form;
  each_lane(operands.active,
            [&](int lane) { result[lane] = function(form, a[lane], b[lane], c[lane], d[lane]); });
}

template <LaneFunction function>
constexpr Operation lanewise{run_lanes<function>, function};

}  // namespace naiad::sim
