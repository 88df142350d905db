// Two bugs that a GPU lets pass in silence. Try: cuvet run examples/histogram.cu
#include <cstdio>

const int bins = 64, n = 1000;

__global__ void tally(const int* samples, int* counts) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= n) atomicAdd(&counts[samples[i] % bins], 1);
}

int main() {
  int samples[n], *d_samples, *d_counts;
  for (int i = 0; i < n; i++) samples[i] = i * i;
  cudaMalloc(&d_samples, sizeof samples);
  cudaMemcpy(d_samples, samples, sizeof samples, cudaMemcpyHostToDevice);
  cudaMalloc(&d_counts, bins * sizeof(int));
  cudaMemset(d_counts, 0, bins * sizeof(int));

  tally<<<4, 256>>>(d_samples, d_counts);

  short counts[bins] = {};
  cudaMemcpy(counts, d_counts, bins * sizeof(int), cudaMemcpyDeviceToHost);
  printf("bin 0 holds %d samples\n", counts[0]);
  cudaFree(d_counts);
  cudaFree(d_samples);
}
