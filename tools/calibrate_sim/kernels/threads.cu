// What Triton does not produce: lanes that diverge, and NVIDIA's own libraries of collectives.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_pipeline_primitives.h>

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>

namespace groups = cooperative_groups;

#define KERNEL extern "C" __global__ void

KERNEL radix_sort(unsigned* keys) {
  using Sort = cub::BlockRadixSort<unsigned, 128, 4>;
  __shared__ Sort::TempStorage storage;
  auto& mine = reinterpret_cast<unsigned (*)[4]>(keys)[threadIdx.x];
  Sort(storage).Sort(mine);
}

KERNEL block_scan(long long* values) {
  using Scan = cub::BlockScan<long long, 96>;
  __shared__ Scan::TempStorage storage;
  Scan(storage).InclusiveSum(values[threadIdx.x], values[threadIdx.x]);
}

KERNEL subgroups(const int* x, int* out) {
  int value = x[threadIdx.x];
  auto eight = groups::tiled_partition<8>(groups::this_thread_block());
  out += threadIdx.x * 6;
  out[0] = groups::reduce(eight, value, groups::greater<int>());
  out[1] = groups::inclusive_scan(eight, value);
  out[2] = eight.shfl_down(value, 3);
  out[3] = __syncthreads_count(value > 5);
  auto alike =
      groups::labeled_partition(groups::tiled_partition<32>(groups::this_thread_block()), value);
  out[4] = alike.size();
  out[5] = groups::reduce(alike, int(threadIdx.x), groups::plus<int>());
}

KERNEL lock_in_each_lane(int* total) {
  __shared__ int lock, sum;
  if (threadIdx.x == 0) lock = sum = 0;
  __syncthreads();
  while (atomicCAS(&lock, 0, 1) != 0) {
  }
  __threadfence_block();
  sum += threadIdx.x;
  __threadfence_block();
  atomicExch(&lock, 0);
  __syncthreads();
  *total = sum;
}

struct Walk {
  long long value;
  short steps;
};

__device__ __noinline__ Walk collatz_step(Walk walk) {
  return {walk.value % 2 ? 3 * walk.value + 1 : walk.value / 2, short(walk.steps + 1)};
}

KERNEL collatz(int* out) {
  Walk walk{threadIdx.x + 1, 0};
  while (walk.value != 1) walk = collatz_step(walk);
  out[threadIdx.x] = walk.steps;
}

KERNEL double_buffer(const float* x, float* out, int rounds) {
  __shared__ float stages[2][64];
  float sum = 0;
  for (int round = 0; round <= rounds; ++round) {
    if (round < rounds)
      __pipeline_memcpy_async(&stages[round % 2][threadIdx.x], x + round * 64 + threadIdx.x, 4);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    if (round > 0) sum += stages[(round - 1) % 2][63 - threadIdx.x];
    __syncthreads();
  }
  out[threadIdx.x] = sum;
}

KERNEL wide_integers(unsigned __int128* x, unsigned __int128* y) {
  auto a = x[threadIdx.x], b = y[threadIdx.x];
  x[threadIdx.x] = a * b - a;
  y[threadIdx.x] = a / (b >> 40) + b;
}

// NVIDIA's headers use instructions for these on sm_90, and other code on sm_80.
KERNEL emulated_on_sm_80(const unsigned* x, unsigned* out) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned a = x[at], b = x[at ^ 1], c = x[at ^ 2];
  float2 pair = {__uint_as_float(a), __half2float(__ushort_as_half(b))};
  auto left = reinterpret_cast<__nv_bfloat162&>(a), right = reinterpret_cast<__nv_bfloat162&>(b);
  auto bits = [](__nv_bfloat162 value) { return reinterpret_cast<unsigned&>(value); };
  unsigned results[] = {
      __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E4M3),
      __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E5M2),
      bits(__hadd2_rn(left, right)),
      bits(__hmul2_rn(left, right)),
      bits({__int2bfloat16_rd(a), __uint2bfloat16_ru(b)}),
      bits({__double2bfloat16(double(int(a)) / b), __ll2bfloat16_rz((long long)a << 32 | b)}),
      __hltu2_mask(left, right),
      unsigned(__bfloat162int_rn(left.x)),
      unsigned(__bfloat162ll_rd(left.y) >> 32),
      __viaddmax_s16x2_relu(a, b, c),
      __vimin3_u16x2(a, b, c),
      unsigned(__vimin_s32_relu(a, b)),
  };
  memcpy(out + at * 12, results, sizeof results);
}
