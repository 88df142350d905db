// kind: double-free
// CUDA is used by a constructor before main, and by a destructor function after every other one.
#include <cstdio>

__global__ void fill(int* out) { *out = 7; }

static int *d_value, value;

struct Early {
  Early() {
    cudaMalloc(&d_value, sizeof value);
    fill<<<1, 1>>>(d_value);
    cudaMemcpy(&value, d_value, sizeof value, cudaMemcpyDeviceToHost);
  }
} early;

__attribute__((destructor)) static void late() {
  cudaFree(d_value);  // BUG
}

int main() {
#ifndef FIXED
  cudaFree(d_value);  // RELATED
#endif
  puts(value == 7 ? "ok" : "wrong value");
}
