// Loops and recursions that are hot enough to run as machine code, with bugs that come only after that.
#include "pairs.h"

constexpr int COUNT = 20000;

__global__ void prefix_kernel(const int* in, int* out, int n) {
  int sum = 0;
  for (int i = 0; i < n; i++) out[i] = sum += in[i];  // BUG(late_overrun): out-of-bounds
}
template <bool FIXED> void late_overrun() {
  Buffer<int> in(std::vector<int>(COUNT + 1, 2)), out(COUNT);
  prefix_kernel<<<1, 1>>>(in.data, out.data, FIXED ? COUNT : COUNT + 1);
  EXPECT(out.read()[COUNT - 1] == 2 * COUNT);
}

// Accesses through one pointer share a comparison, and only the last of them overruns.
__global__ void quads_kernel(int* values) {
#pragma unroll 1
  for (int* quad = values; quad < values + COUNT; quad += 4) {
    quad[0] += 1, quad[1] += 2, quad[2] += 3;
    quad[3] = 4;  // BUG(last_of_a_bundle): out-of-bounds
  }
}
template <bool FIXED> void last_of_a_bundle() {
  Buffer<int> values(zeros<int>(FIXED ? COUNT : COUNT - 1));
  quads_kernel<<<1, 1>>>(values.data);
  EXPECT(values.read()[COUNT - 2] == 3);
}

__global__ void fill_kernel(short* values, int skipped) {
  for (int i = 0; i < COUNT; i++)
    if (i != skipped) values[i] = i;
}
__global__ void search_kernel(const short* values, int* found) {
  int i = 0;
  while (i < COUNT - 1 && values[i] != -7) i++;  // BUG(late_garbage): uninitialised-read
  *found = i;
}
template <bool FIXED> void late_garbage() {
  Buffer<short> values(COUNT + 1);
  Buffer<int> found(1);
  fill_kernel<<<1, 1>>>(values.data, FIXED ? -1 : COUNT - 100);
  search_kernel<<<1, 1>>>(values.data, found.data);
  EXPECT(found.read()[0] == COUNT - 1);
}

template <bool FIXED> __global__ void leader_kernel(int* out) {
  __shared__ int counts[4096];
  if (threadIdx.x == 0)
    for (int i = 0; i < 4096; i++) counts[i] = i * i;  // RELATED(late_race)
  if (FIXED) __syncthreads();
  out[threadIdx.x] = counts[4095 - threadIdx.x];  // BUG(late_race): data-race
}
template <bool FIXED> void late_race() {
  Buffer<int> out(64);
  leader_kernel<FIXED><<<1, 64>>>(out.data);
  EXPECT(!FIXED || out.read()[1] == 4094 * 4094);
}

__device__ __noinline__ int paths(const int* weights, int n, int last) {
  if (n < 2) return weights[n + last];  // BUG(deep_overrun): out-of-bounds
  return paths(weights, n - 1, 0) + paths(weights, n - 2, last);
}
__global__ void paths_kernel(const int* weights, int* out, int shift) {
  out[threadIdx.x] = paths(weights, 8 + threadIdx.x % 8, threadIdx.x == 255 ? shift : 0);
}
template <bool FIXED> void deep_overrun() {
  Buffer<int> weights(std::vector<int>{0, 1}), out(256);
  cudaDeviceSetLimit(cudaLimitStackSize, 16 << 10);
  paths_kernel<<<1, 256>>>(weights.data, out.data, FIXED ? 0 : 1);
}

__global__ void fibonacci_kernel(const int* weights, int* out) {
  out[blockIdx.x * 256 + threadIdx.x] = paths(weights, 8 + threadIdx.x % 8, 0);
}
void recursion() {
  Buffer<int> weights(std::vector<int>{0, 1}), out(1024);
  cudaDeviceSetLimit(cudaLimitStackSize, 16 << 10);
  fibonacci_kernel<<<4, 256>>>(weights.data, out.data);
  std::vector<int> got = out.read();
  const int expected[] = {21, 34, 55, 89, 144, 233, 377, 610};
  for (int i = 0; i < 1024; i++) EXPECT(got[i] == expected[i % 8]);
}

// Its saved registers do not fit in the room that machine code is given at once.
__device__ __noinline__ unsigned descend(unsigned n, unsigned m) { return n == 0 ? 1 : (descend(n - 1, m) * 3 ^ n) + m; }
__global__ void descend_kernel(unsigned* out) { out[threadIdx.x] = descend(4000 + threadIdx.x, threadIdx.x); }
void long_descent() {
  Buffer<unsigned> out(2);
  cudaDeviceSetLimit(cudaLimitStackSize, 400 << 10);
  descend_kernel<<<1, 2>>>(out.data);
  unsigned expected = 1;
  for (unsigned n = 1; n <= 4001; n++) expected = (expected * 3 ^ n) + 1;
  EXPECT(out.read()[1] == expected);
}

int main(int argc, char** argv) {
  return run_pairs(argc, argv,
                   {PAIR(late_overrun), PAIR(last_of_a_bundle), PAIR(late_garbage), PAIR(late_race), PAIR(deep_overrun),
                    CORRECT(recursion), CORRECT(long_descent)});
}
