// Kinds of kernel that are dear to check on a GPU. Prints "name milliseconds checksum" for a loop of launches,
// the first included.
#include <chrono>
#include <cstdio>
#include <numeric>
#include <vector>

constexpr int SIDE = 2048, N = SIDE * SIDE, TAPS = 256;
#define KERNEL(name) __global__ void name(const int *in, int *out, int n, int round)
#define I (int)(blockIdx.x * blockDim.x + threadIdx.x)

// Each load is in an `if` of its own, which the compiler would flatten.
KERNEL(guarded) {
  int x = I % SIDE, y = I / SIDE;
  out[I] = in[I] + (x > 0 ? in[I - 1] : 0) + (x < SIDE - 1 ? in[I + 1] : 0) + (y > 0 ? in[I - SIDE] : 0) +
           (y < SIDE - 1 ? in[I + SIDE] : 0);
}

__constant__ float taps[TAPS];
KERNEL(constants) {
  float x = in[I] * 1e-7f, sum = 0;
  for (int k = 0; k < TAPS - n % 2; k++) sum = sum * x + taps[k];
  out[I] = sum * 1000;
}

// Many values stay live around the accesses, so the checks' own registers make it spill.
KERNEL(crowded) {
  float sums[12] = {};
  for (int k = 0; k < 32 + n % 2; k++) {
    float x = in[(I / 32 + k * 97) % N] * 1e-6f;
#pragma unroll
    for (int j = 0; j < 12; j++) sums[j] = sums[j] * x + j;
  }
  float all = 0;
  for (float sum : sums) all += sum;
  out[I] = all;
}

// It does little but compute indices.
KERNEL(indices) {
  int sum = 0;
  for (int k = 0; k < 64 + n % 2; k++) sum += in[(k * (n % 2 + 33) + threadIdx.x) & 4095];
  out[I] = sum;
}

KERNEL(search) {
  int low = 0, high = n, wanted = I * 7 % n;
  while (low < high) {
    int middle = (low + high) / 2;
    if (in[middle] < wanted) low = middle + 1;
    else high = middle;
  }
  out[I] = low;
}

KERNEL(local_array) {
  int counts[16] = {};
  for (int k = 0; k < 16 + n % 2; k++) counts[in[(I + k * k) % N] & 15]++;
  out[I] = counts[I & 15];
}

KERNEL(brief) { out[I] = in[I] + round; }

int main() {
  std::vector<int> ramp(N);
  std::iota(ramp.begin(), ramp.end(), 0);
  int *in, *out;
  cudaMalloc(&in, N * sizeof(int)), cudaMalloc(&out, N * sizeof(int));
  cudaMemcpy(in, ramp.data(), N * sizeof(int), cudaMemcpyHostToDevice);
  std::vector<float> ones(TAPS, 1);
  cudaMemcpyToSymbol(taps, ones.data(), sizeof taps);
  auto measure = [&](const char *name, auto kernel, int threads, int launches = 100, int step = 0) {
    auto start = std::chrono::steady_clock::now();
    for (int round = 0; round < launches; round++) kernel<<<threads / 256, 256>>>(in, out, N, round * step);
    cudaDeviceSynchronize();
    std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    cudaMemcpy(ramp.data(), out, threads * sizeof(int), cudaMemcpyDeviceToHost);
    printf("%s %.4f %u\n", name, time.count(), std::accumulate(ramp.begin(), ramp.begin() + threads, 0u));
  };
  measure("guarded", guarded, N);
  measure("constants", constants, N);
  measure("crowded", crowded, N);
  measure("indices", indices, N);
  measure("search", search, N);
  measure("local-array", local_array, N);
  measure("brief-repeated", brief, 16384, 2000);
  measure("brief-varied", brief, 16384, 2000, 1);
  cudaFree(in), cudaFree(out);
  return cudaGetLastError() != cudaSuccess;
}
