// How the cost of checking grows with the data: `growth CASE MEGABYTES PASSES` runs kernels over that much device
// memory, of which the host has no copy, and prints "CASE MILLISECONDS" for the mean pass.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

template <class T> __global__ void fill(T* data) { data[size_t(blockIdx.x) * 256 + threadIdx.x] = 1; }

template <class T> __global__ void in_place(T* data) { data[size_t(blockIdx.x) * 256 + threadIdx.x] += 2; }

__global__ void through_shared(int* data) {
  __shared__ int tile[256];
  int* own = data + size_t(blockIdx.x) * 256;
  tile[threadIdx.x] = own[threadIdx.x];
  __syncthreads();
  own[threadIdx.x] = tile[255 - threadIdx.x] + 2;
}

// Each thread takes one word of each page in a window, so no two accesses are neighbours.
__global__ void scattered(int* data) {
  data[size_t(blockIdx.x) / 1024 * (1 << 18) + threadIdx.x * 1024 + blockIdx.x % 1024] += 2;
}

__global__ void few_blocks(int* data, size_t count) {
  for (size_t i = blockIdx.x * 256 + threadIdx.x; i < count; i += gridDim.x * 256) data[i] += 2;
}

int main(int argc, char** argv) {
  if (argc != 4) return puts("usage: growth CASE MEGABYTES PASSES"), 2;
  const std::string name = argv[1];
  const size_t bytes = atol(argv[2]) << 20, count = bytes / sizeof(int);
  int* data;
  cudaMalloc(&data, bytes);
  auto pass = [&] {
    if (name == "bytes") {
      fill<<<bytes / 256, 256>>>((char*)data);
      in_place<<<bytes / 256, 256>>>((char*)data);
    } else {
      fill<<<count / 256, 256>>>(data);
    }
    if (name == "words") in_place<<<count / 256, 256>>>(data);
    if (name == "shared") through_shared<<<count / 256, 256>>>(data);
    if (name == "scattered") scattered<<<count / 256, 256>>>(data);
    if (name == "few-blocks") few_blocks<<<4, 256>>>(data, count);
    cudaDeviceSynchronize();
  };
  pass();
  const int passes = atoi(argv[3]);
  auto start = std::chrono::steady_clock::now();
  for (int done = 0; done < passes; done++) pass();
  std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
  char last = 0;
  cudaMemcpy(&last, data + count - 1, 1, cudaMemcpyDeviceToHost);
  cudaFree(data);
  if (last != 3) return printf("%s WRONG\n", argv[1]), 1;
  printf("%s %.3f\n", argv[1], took.count() / passes);
}
