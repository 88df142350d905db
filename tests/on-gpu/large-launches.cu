// Faults that replays find in launches of 100,000 blocks, and launches that a replay must not hold up.
// cases: listed
#include "../scenarios/scenario.h"

constexpr int BLOCKS = 100000, THREADS = 128, COUNT = BLOCKS * THREADS;

struct Buffer {
  int* data;
  explicit Buffer(int count) { cudaMalloc(&data, count * sizeof(int)), cudaMemset(data, 0, count * sizeof(int)); }
  ~Buffer() { cudaFree(data); }
};

__global__ void reverse(int* values, bool waits) {
  __shared__ int tile[THREADS];
  int* own = values + blockIdx.x * THREADS + threadIdx.x;
  tile[threadIdx.x] = *own + threadIdx.x;  // RELATED(missing_barrier)
  if (waits) __syncthreads();
  *own = tile[THREADS - 1 - threadIdx.x];  // BUG(missing_barrier): data-race
}
SCENARIO(missing_barrier) { reverse<<<BLOCKS, THREADS>>>(Buffer(COUNT).data, !bug); }

__global__ void smooth(const int* from, int* to) {
  int i = blockIdx.x * THREADS + threadIdx.x;
  if (threadIdx.x == 0) to[i] = from[i] + from[i + THREADS] + 1;  // BUG(in_place_stencil): data-race
}
SCENARIO(in_place_stencil) {
  Buffer from(COUNT + THREADS), to(COUNT);
  smooth<<<BLOCKS, THREADS>>>(from.data, bug ? from.data : to.data);
}

__global__ void count(int* bins, int n, bool pads) {
  __shared__ int keys[THREADS];
  if (blockIdx.x * THREADS + threadIdx.x < n) keys[threadIdx.x] = 1;
  else if (pads) keys[threadIdx.x] = 0;
  __syncthreads();
  if (keys[THREADS - 1 - threadIdx.x] == 1) atomicAdd(bins + blockIdx.x, 1);  // BUG(last_block_unpadded): uninitialised-read
}
SCENARIO(last_block_unpadded) { count<<<BLOCKS, THREADS>>>(Buffer(BLOCKS).data, COUNT - 5, !bug); }

__global__ void scale(const int* from, int* to, int n, bool guards) {
  int i = blockIdx.x * THREADS + threadIdx.x;
  if (guards && i >= n) return;
  to[i] = 3 * from[i % n];  // BUG(missing_guard): out-of-bounds
}
SCENARIO(missing_guard) { scale<<<BLOCKS, THREADS>>>(Buffer(COUNT).data, Buffer(COUNT - 5).data, COUNT - 5, !bug); }

__global__ void square(const int* from, int* to) {
  int i = blockIdx.x * THREADS + threadIdx.x;
  to[i] = from[i] * from[i] + 1;  // BUG(unwritten_input): uninitialised-read
}
SCENARIO(unwritten_input) {
  Buffer results(COUNT);
  int *input, first;
  cudaMalloc(&input, COUNT * sizeof(int));
  if (!bug) cudaMemset(input, 0, COUNT * sizeof(int));
  square<<<BLOCKS, THREADS>>>(input, results.data);
  cudaMemcpy(&first, results.data, sizeof first, cudaMemcpyDeviceToHost);
  cudaFree(input);
}

__global__ void await_flag(volatile int* flag) {
  while (!*flag) {}
}
SCENARIO(work_that_waits_for_the_host) {
  Buffer values(COUNT);
  int* flag;
  cudaMallocHost(&flag, sizeof(int));
  *flag = 0;
  // Loading a kernel may wait for those that run.
  reverse<<<1, THREADS>>>(values.data, true);
  await_flag<<<1, 1>>>(flag);
  reverse<<<BLOCKS, THREADS>>>(values.data, true);
  *(volatile int*)flag = 1;
  EXPECT(cudaDeviceSynchronize() == cudaSuccess);
  cudaFreeHost(flag);
}
