// Kernels whose blocks learn from each other. Prints "name milliseconds" for each.
#include <chrono>
#include <cstdio>

constexpr int BLOCKS = 1024, THREADS = 256, EACH = 16, COUNT = BLOCKS * THREADS * EACH;

__device__ float weigh(float x) {
  for (int k = 0; k < 8; k++) x = x * x * 0.25f + 0.5f;
  return x;
}

__device__ float own_sum(const float* in, int block) {
  float sum = 0;
  for (int k = 0; k < EACH; k++) sum += weigh(in[(block * EACH + k) * THREADS + threadIdx.x]);
  return sum;
}

// The block that ends last adds up what the others have left.
__global__ void last_block(const float* in, float* out, unsigned* counter) {
  __shared__ float sums[THREADS];
  sums[threadIdx.x] = own_sum(in, blockIdx.x);
  for (int half = THREADS / 2; __syncthreads(), half > 0; half /= 2) {
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x != 0) return;
  out[1 + blockIdx.x] = sums[0];
  __threadfence();
  if (atomicAdd(counter, 1) != BLOCKS - 1) return;
  __threadfence();
  float all = 0;
  for (int block = 0; block < BLOCKS; block++) all += out[1 + block];
  out[0] = all;
}

__global__ void compaction(const float* in, float* out, unsigned* counter) {
  float sum = own_sum(in, blockIdx.x);
  if (threadIdx.x % 16 == 0) out[atomicAdd(counter, 1)] = sum;
}

// Its first step is to ask which part is its own.
__global__ void tickets(const float* in, float* out, unsigned* counter) {
  __shared__ int part;
  if (threadIdx.x == 0) part = atomicAdd(counter, 1);
  __syncthreads();
  out[part * THREADS + threadIdx.x] = own_sum(in, part);
}

int main() {
  float *in, *out;
  unsigned* counter;
  cudaMalloc(&in, COUNT * sizeof(float)), cudaMalloc(&out, COUNT * sizeof(float)), cudaMalloc(&counter, sizeof(unsigned));
  cudaMemset(in, 0, COUNT * sizeof(float)), cudaMemset(out, 0, COUNT * sizeof(float));
  auto measure = [&](const char* name, auto kernel) {
    std::chrono::duration<double, std::milli> took;
    for (int pass = 0; pass < 2; pass++) {
      cudaMemset(counter, 0, sizeof(unsigned));
      auto start = std::chrono::steady_clock::now();
      kernel<<<BLOCKS, THREADS>>>(in, out, counter), cudaDeviceSynchronize();
      took = std::chrono::steady_clock::now() - start;
    }
    printf("%s %.3f\n", name, took.count());
  };
  measure("last-block", last_block), measure("compaction", compaction), measure("tickets", tickets);
  cudaFree(in), cudaFree(out), cudaFree(counter);
}
