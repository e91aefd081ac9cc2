// Each kernel moves matrices in and out of registers by CuTe's layouts, which NVIDIA wrote and
// which are right on hardware. The test appends one PRODUCT, LOAD or STORE line for each
// instruction.
#include <cute/tensor.hpp>
#include <cute/atom/copy_atom.hpp>
#include <cute/atom/mma_atom.hpp>

using namespace cute;
using Bits = unsigned long long;

// Matrices are column-major, with the bits of one element in each word.
template <class Value, class Layout, class Register, int count>
__device__ void deal(const Bits* matrix, Register (&registers)[count]) {
  constexpr int width = sizeof_bits_v<Value>, each = 8 * sizeof(Register) / width;
#pragma unroll
  for (int index = 0; index < count; ++index) {
    Bits word = 0;
    for (int part = 0; part < each; ++part)
      word |= matrix[Layout{}(threadIdx.x, index * each + part)] << part * width;
    memcpy(&registers[index], &word, sizeof(Register));
  }
}

template <class Value, class Layout, class Register, int count>
__device__ void collect(Bits* matrix, Register (&registers)[count]) {
  constexpr int width = sizeof_bits_v<Value>, each = 8 * sizeof(Register) / width;
#pragma unroll
  for (int index = 0; index < count; ++index) {
    Bits word = 0;
    memcpy(&word, &registers[index], sizeof(Register));
    for (int part = 0; part < each; ++part)
      matrix[Layout{}(threadIdx.x, index * each + part)] = word >> part * width;
  }
}

template <class Registers>
constexpr auto each_of = make_int_sequence<extent<Registers>::value>{};

template <class Op>
__device__ void multiply(const Bits* a, const Bits* b, const Bits* c, Bits* d) {
  using Traits = MMA_Traits<Op>;
  typename Op::ARegisters ra;
  typename Op::BRegisters rb;
  typename Op::CRegisters rc;
  typename Op::DRegisters rd;
  deal<typename Traits::ValTypeA, typename Traits::ALayout>(a, ra);
  deal<typename Traits::ValTypeB, typename Traits::BLayout>(b, rb);
  deal<typename Traits::ValTypeC, typename Traits::CLayout>(c, rc);
  detail::explode(Op::fma, rd, each_of<decltype(rd)>, ra, each_of<decltype(ra)>, rb,
                  each_of<decltype(rb)>, rc, each_of<decltype(rc)>);
  collect<typename Traits::ValTypeD, typename Traits::CLayout>(d, rd);
}

// The layouts of a copy count bits. Both kernels copy `in` to `out` unchanged.
template <class Op>
__device__ void load(const uint16_t* in, uint16_t* out) {
  using Traits = Copy_Traits<Op>;
  __shared__ uint128_t rows[32];
  rows[threadIdx.x] = reinterpret_cast<const uint128_t*>(in)[threadIdx.x];
  __syncwarp();
  typename Op::DRegisters values;
  auto row = &rows[typename Traits::SrcLayout{}(threadIdx.x, 0) / 128];
  detail::explode(Op::copy, row, int_sequence<0>{}, values, each_of<decltype(values)>);
  for (int half = 0; half < sizeof values / 2; ++half)
    out[typename Traits::DstLayout{}(threadIdx.x, 16 * half) / 16] =
        values[half / 2] >> half % 2 * 16;
}

template <class Op>
__device__ void store(const uint16_t* in, uint16_t* out) {
  using Traits = Copy_Traits<Op>;
  __shared__ uint128_t rows[32];
  typename Op::SRegisters values = {};
  for (int half = 0; half < sizeof values / 2; ++half)
    values[half / 2] |= in[typename Traits::SrcLayout{}(threadIdx.x, 16 * half) / 16]
                        << half % 2 * 16;
  auto row = &rows[typename Traits::DstLayout{}(threadIdx.x, 0) / 128];
  detail::explode(Op::copy, values, each_of<decltype(values)>, row, int_sequence<0>{});
  __syncwarp();
  if (threadIdx.x < 2 * sizeof values)
    reinterpret_cast<uint128_t*>(out)[threadIdx.x] = rows[threadIdx.x];
}

#define KERNEL(Op) extern "C" __global__ void run_##Op
#define PRODUCT(Op) \
  KERNEL(Op)(Bits * a, Bits * b, Bits * c, Bits * d) { multiply<Op>(a, b, c, d); }
#define LOAD(Op) \
  KERNEL(Op)(uint16_t* in, uint16_t* out) { load<Op>(in, out); }
#define STORE(Op) \
  KERNEL(Op)(uint16_t* in, uint16_t* out) { store<Op>(in, out); }
