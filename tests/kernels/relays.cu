// Blocks that communicate, in launches long enough for several threads to share them.
#include "pairs.h"

constexpr int BLOCKS = 400, THREADS = 64;

__host__ __device__ unsigned work(unsigned x) {
  for (int round = 0; round < 300; round++) x = x * x + round;
  return x;
}

template <bool FIXED> __global__ void last_block_kernel(unsigned* parts, unsigned* done, unsigned* total) {
  unsigned own = work(blockIdx.x);
  if (threadIdx.x != 0) return;
  parts[blockIdx.x] = own;  // RELATED(last_block)
  if (FIXED) __threadfence();
  if (atomicAdd(done, 1) != BLOCKS - 1) return;
  __threadfence();
  unsigned sum = 0;
#pragma unroll 1
  for (int block = 0; block < BLOCKS; block++) sum += parts[block];  // BUG(last_block): data-race
  *total = sum;
}
template <bool FIXED> void last_block() {
  Buffer<unsigned> parts(BLOCKS), done(zeros<unsigned>(1)), total(1);
  last_block_kernel<FIXED><<<BLOCKS, THREADS>>>(parts.data, done.data, total.data);
  unsigned expected = 0;
  for (int block = 0; block < BLOCKS; block++) expected += work(block);
  EXPECT(total.read()[0] == expected);
}

// The race comes before the block's first atomic.
template <bool FIXED> __global__ void early_race_kernel(unsigned* out, unsigned* next, int* order) {
  int own = !FIXED && blockIdx.x == 301 ? 300 : blockIdx.x;
  out[own * THREADS + threadIdx.x] = work(threadIdx.x) + blockIdx.x;  // BUG(early_race): data-race
  if (threadIdx.x == 0) order[atomicAdd(next, 1)] = blockIdx.x;
}
template <bool FIXED> void early_race() {
  Buffer<unsigned> out(BLOCKS * THREADS), next(zeros<unsigned>(1));
  Buffer<int> order(BLOCKS);
  early_race_kernel<FIXED><<<BLOCKS, THREADS>>>(out.data, next.data, order.data);
  // CUDA promises no order, but cuvet keeps one, so that reports repeat.
  std::vector<int> got = order.read();
  for (int block = 0; block < BLOCKS; block++) EXPECT(got[block] == block);
}

// Each even block waits for the next one, which another thread may have begun.
__global__ void partners_kernel(volatile int* ready, unsigned* values) {
  unsigned own = work(blockIdx.x);
  if (threadIdx.x != 0) return;
  if (blockIdx.x % 2 == 0) {
    while (!ready[blockIdx.x + 1]) {}
    __threadfence();
    own += values[blockIdx.x + 1];
  }
  values[blockIdx.x] = own;
  __threadfence();
  ready[blockIdx.x] = 1;
}
void partners() {
  Buffer<int> ready(zeros<int>(BLOCKS));
  Buffer<unsigned> values(BLOCKS);
  partners_kernel<<<BLOCKS, THREADS>>>(ready.data, values.data);
  std::vector<unsigned> got = values.read();
  for (int block = 0; block < BLOCKS; block += 2) EXPECT(got[block] == work(block) + work(block + 1));
}

int main(int argc, char** argv) { return run_pairs(argc, argv, {PAIR(last_block), PAIR(early_race), CORRECT(partners)}); }
