// kind: stream-race
// Two captured streams each fill half of a buffer, and the one that adds it up does not wait for the other.
#include <cstdio>

__global__ void fill(int* half) { half[threadIdx.x] = 1; }
__global__ void add_up(int* total, const int* values) { atomicAdd(total, values[threadIdx.x]); }

int main() {
  int *values, *total, result;
  cudaStream_t origin, side;
  cudaEvent_t fork, join;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaMalloc(&values, 64 * sizeof(int));
  cudaMalloc(&total, sizeof(int));
  cudaStreamCreate(&origin), cudaStreamCreate(&side);
  cudaEventCreate(&fork), cudaEventCreate(&join);

  cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal);
  cudaEventRecord(fork, origin);
  cudaStreamWaitEvent(side, fork);
  cudaMemsetAsync(total, 0, sizeof(int), origin);
  fill<<<1, 32, 0, origin>>>(values);
  fill<<<1, 32, 0, side>>>(values + 32);  // RELATED
  cudaEventRecord(join, side);
#ifdef FIXED
  cudaStreamWaitEvent(origin, join);
#endif
  add_up<<<1, 64, 0, origin>>>(total, values);  // BUG
  cudaStreamWaitEvent(origin, join);
  cudaStreamEndCapture(origin, &graph);

  cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphLaunch(executable, origin);
  cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost);
  cudaFree(values), cudaFree(total);
  puts(result == 64 ? "ok" : "wrong");
}
