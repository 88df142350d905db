// Two bugs that a GPU lets pass in silence. Try: cuvet run examples/histogram.cu
#include <cstdio>

struct Histogram {
  int counts[64];
  int* d_counts;
};

__global__ void tally(const int* samples, int n, int* counts) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= n) atomicAdd(&counts[samples[i] % 64], 1);
}

int main() {
  const int n = 1000;
  int samples[n], *d_samples;
  for (int i = 0; i < n; i++) samples[i] = i * i;
  cudaMalloc(&d_samples, sizeof samples);
  cudaMemcpy(d_samples, samples, sizeof samples, cudaMemcpyHostToDevice);

  Histogram histogram = {};
  cudaMalloc(&histogram.d_counts, sizeof histogram);
  cudaMemset(histogram.d_counts, 0, sizeof histogram);
  tally<<<4, 256>>>(d_samples, n, histogram.d_counts);
  cudaMemcpy(histogram.counts, histogram.d_counts, sizeof histogram, cudaMemcpyDeviceToHost);
  printf("bin 0 holds %d samples\n", histogram.counts[0]);

  cudaFree(histogram.d_counts);
  cudaFree(d_samples);
}
