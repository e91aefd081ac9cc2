// `wgmma` fed by CuTe's layouts of shared memory, descriptors and fragments. It has the forms that
// Triton never emits. The test appends one PRODUCT line for each kernel.
#include <cute/tensor.hpp>
#include <cute/atom/mma_atom.hpp>

using namespace cute;
using namespace cute::SM90::GMMA;

// C = A B^T for 64 rows and a depth of 64, all row-major.
template <class Op, template <class> class Atom, int N>
__device__ void multiply(const void* a, const void* b, void* c) {
  using Traits = MMA_Traits<Op>;
  using A = typename Traits::ValTypeA;
  using B = typename Traits::ValTypeB;
  using C = typename Traits::ValTypeC;
  __shared__ __align__(1024) char left[64 * 64 * sizeof(A)], right[N * 64 * sizeof(B)];
  auto shared_a = make_tensor(make_smem_ptr((A*)left), tile_to_shape(Atom<A>{}, Shape<_64, _64>{}));
  auto shared_b =
      make_tensor(make_smem_ptr((B*)right), tile_to_shape(Atom<B>{}, Shape<Int<N>, _64>{}));
  for (int at = threadIdx.x; at < 64 * 64; at += 128) shared_a(at / 64, at % 64) = ((A*)a)[at];
  for (int at = threadIdx.x; at < N * 64; at += 128) shared_b(at / 64, at % 64) = ((B*)b)[at];
  asm volatile("fence.proxy.async;");
  __syncthreads();

  auto mma = make_tiled_mma(Op{});
  auto own = mma.get_slice(threadIdx.x);
  auto out = own.partition_C(make_tensor((C*)c, Shape<_64, Int<N>>{}, LayoutRight{}));
  auto sums = own.make_fragment_C(out);
  clear(sums);
  warpgroup_fence_operand(sums);
  warpgroup_arrive();
  gemm(mma, own.partition_fragment_A(shared_a), own.partition_fragment_B(shared_b), sums);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(sums);
  copy(sums, out);
}

#define PRODUCT(name, Atom, N, ...)                                           \
  extern "C" __global__ void name(const void* a, const void* b, void* c) {    \
    multiply<__VA_ARGS__, Atom, N>(a, b, c);                                  \
  }
