// The least that uses CUDA, to time cuvet's start and end.
__global__ void set(int* value) { *value = 1; }

int main() {
  int *d_value, value = 0;
  cudaMalloc(&d_value, sizeof value);
  set<<<1, 1>>>(d_value);
  cudaMemcpy(&value, d_value, sizeof value, cudaMemcpyDeviceToHost);
  cudaFree(d_value);
  return value != 1;
}
