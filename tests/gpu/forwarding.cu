// A correct program that uses what the GPU device must pass through or mirror. It prints `ok`.
// With the argument `graph-overrun`, a captured kernel runs one element over.
// link: -lcuda
#include <cooperative_groups.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <thread>
#define EXPECT(c) do { if (!(c)) { printf("failed at line %d\n", __LINE__); exit(1); } } while (0)
#define CK(call) do { if (int status = (call)) { printf("error %d at line %d\n", status, __LINE__); exit(1); } } while (0)

__device__ int counter = 5;
__device__ int *counter_address = &counter;
__constant__ int scale[2];
__managed__ int shared_with_host;

__global__ void fill(int *p, int value) { p[threadIdx.x] = value; }
__global__ void fill_through(int **p, int value) { (*p)[threadIdx.x] = value; }
__device__ __noinline__ int calls() {
  static int count = 10;
  return ++count;
}
__global__ void bump() { *counter_address += scale[1], shared_with_host += calls(); }
__global__ void report(int *p) { *p = counter * 1000 + calls(); }
__global__ void large_shared(int *p, int words) {
  extern __shared__ int tile[];
  tile[words - 1] = 7;
  *p = tile[words - *p];
}
__global__ void whole_grid(int *p) {
  atomicAdd(p, 1);
  cooperative_groups::this_grid().sync();
  if (*p != gridDim.x * blockDim.x) p[1] = 1;
}
// It needs nearly all the 64 registers that a block of 1,024 threads can have.
__global__ void __launch_bounds__(1024) crowded(int **rows, int *p) {
  int held[44];
#pragma unroll
  for (int i = 0; i < 44; i++) held[i] = *(volatile int *)rows[0] + i;
  __syncthreads();
  int sum = 0;
#pragma unroll
  for (int i = 0; i < 44; i++) sum += held[i] * *(volatile int *)rows[0];
  if (threadIdx.x == 0) p[1] = sum;
}
__global__ void heap(int **slot, int *p) {
  if (!*slot) *slot = (int *)malloc(8), (*slot)[1] = 9;
  else *p = (*slot)[1], free(*slot);
}
__device__ int twice(int x) { return 2 * x; }
__device__ int (*chosen)(int) = twice;
__device__ int thrice(int x) { return 3 * x; }
__device__ int (*other)(int) = thrice;
__global__ void indirect(int *p) { *p = chosen(*p); }
struct Wide { int words[1010]; int *p; };
__global__ void wide(Wide w) { *w.p = w.words[1009]; }

int *d, **slot;
int at(const int *p) {
  int value;
  CK(cudaDeviceSynchronize());
  CK(cudaMemcpy(&value, p, sizeof value, cudaMemcpyDefault));
  return value;
}
void usable(int *p, int value) {
  fill<<<1, 32>>>(p, value);
  EXPECT(at(p + 31) == value);
  CK(cudaMemcpy(slot, &p, sizeof p, cudaMemcpyHostToDevice));
  fill_through<<<1, 32>>>(slot, value + 1);
  EXPECT(at(p + 31) == value + 1);
}

void variables() {
  int values[] = {0, 3};
  CK(cudaMemcpyToSymbol(scale, values, sizeof values));
  shared_with_host = 100;
  bump<<<1, 1>>>();
  values[1] = 4;
  CK(cudaMemcpyToSymbol(scale, values, sizeof values));
  bump<<<1, 1>>>();
  report<<<1, 1>>>(d);
  EXPECT(at(d) == 12013 && shared_with_host == 123);
}

void memory() {
  int *p;
  CK(cudaMallocManaged(&p, 128));
  CK(cudaStreamAttachMemAsync(0, p, 128, cudaMemAttachGlobal));
  usable(p, 1), cudaFree(p);
  CK(cudaMallocHost(&p, 128));
  usable(p, 2), cudaFreeHost(p);
  CK(cudaMallocAsync(&p, 128, 0));
  usable(p, 3), cudaFreeAsync(p, 0);
  p = (int *)aligned_alloc(4096, 4096);
  CK(cudaHostRegister(p, 4096, cudaHostRegisterMapped));
  usable(p, 4), cudaHostUnregister(p), free(p);

  CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED};
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle;
  CUdeviceptr mapped, base;
  size_t size = 2 << 20;
  CK(cuMemCreate(&handle, size, &properties, 0));
  CK(cuMemAddressReserve(&mapped, size, 0, 0, 0));
  CK(cuMemMap(mapped, size, 0, handle, 0));
  CK(cuMemSetAccess(mapped, size, &access, 1));
  usable((int *)mapped, 5);
  CK(cuMemUnmap(mapped, size));
  CK(cuMemRelease(handle));
  CK(cuMemAddressFree(mapped, size));

  CK(cuMemGetAddressRange(&base, &size, (CUdeviceptr)(d + 3)));
  EXPECT(base == (CUdeviceptr)d && size == 128);
  // Three blocks of more than half the free memory, one after another, fit only if the quarantine gives way.
  size_t total;
  CK(cudaMemGetInfo(&size, &total));
  for (int round = 0; round < 3; round++) {
    CK(cudaMalloc(&p, size / 5 * 3));
    usable(p + size / 8, 6), cudaFree(p);
  }
  cudaPointerAttributes attributes;
  CK(cudaPointerGetAttributes(&attributes, p));
  EXPECT(attributes.type == cudaMemoryTypeUnregistered);
}

void launches() {
  fill<<<1, 1>>>(d, 1);
  CK(cudaFuncSetAttribute(large_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
  large_shared<<<1, 1, 60000>>>(d, 15000);
  EXPECT(at(d) == 7);
  int blocks, processors;
  CK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, whole_grid, 256, 0));
  CK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
  void *arguments[] = {&d};
  CK(cudaMemset(d, 0, 8));
  CK(cudaLaunchCooperativeKernel((void *)whole_grid, blocks * processors, 256, arguments));
  EXPECT(at(d) == blocks * processors * 256 && at(d + 1) == 0);
  usable(d, 0);
  crowded<<<1, 1024>>>(slot, d);
  EXPECT(at(d + 1) == 990);
  CK(cudaMemset(slot, 0, 8));
  for (int step = 0; step < 2; step++) heap<<<1, 1>>>(slot, d);
  indirect<<<1, 1>>>(d);
  EXPECT(at(d) == 18);
  void *function;
  CK(cudaMemcpyFromSymbol(&function, other, 8));
  CK(cudaMemcpyToSymbol(chosen, &function, 8));
  indirect<<<1, 1>>>(d);
  EXPECT(at(d) == 54);
  Wide w{};
  w.words[1009] = 21, w.p = d;
  wide<<<1, 1>>>(w);
  EXPECT(at(d) == 21);
  std::thread([] { fill<<<1, 32, 0, cudaStreamPerThread>>>(d, 22), cudaStreamSynchronize(cudaStreamPerThread); }).join();
  EXPECT(at(d) == 22);
}

__global__ void first_met_in_capture(int *p, int count) {
  if (threadIdx.x < count) p[threadIdx.x] += 1;  // OVERRUN
}

void graphs(int count) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaGraphNode_t node;
  int *temporary;
  CK(cudaMemset(d, 0, 128));
  CK(cudaStreamCreate(&stream));
  CK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  first_met_in_capture<<<1, 64, 0, stream>>>(d, count);
  CK(cudaStreamEndCapture(stream, &graph));
  CK(cudaGraphInstantiate(&exec, graph));
  for (int round = 0; round < 3; round++) CK(cudaGraphLaunch(exec, stream));
  EXPECT(at(d + 31) == 3);
  size_t nodes = 1;
  cudaKernelNodeParams parameters;
  CK(cudaGraphGetNodes(graph, &node, &nodes));
  CK(cudaGraphKernelNodeGetParams(node, &parameters));
  EXPECT(parameters.func == (void *)first_met_in_capture && *(int *)parameters.kernelParams[1] == count);
  int one = 1;
  void *arguments[] = {&d, &one};
  parameters.kernelParams = arguments;
  CK(cudaGraphExecKernelNodeSetParams(exec, node, &parameters));
  CK(cudaGraphLaunch(exec, stream));
  EXPECT(at(d) == 4 && at(d + 1) == 3);
  cudaGraphExecDestroy(exec), cudaGraphDestroy(graph);

  CK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CK(cudaMallocAsync(&temporary, 128, stream));
  fill<<<1, 32, 0, stream>>>(temporary, 30);
  CK(cudaMemcpyAsync(d, temporary, 128, cudaMemcpyDeviceToDevice, stream));
  CK(cudaFreeAsync(temporary, stream));
  CK(cudaStreamEndCapture(stream, &graph));
  CK(cudaGraphInstantiate(&exec, graph));
  CK(cudaGraphLaunch(exec, stream));
  EXPECT(at(d + 31) == 30);
  cudaGraphExecDestroy(exec), cudaGraphDestroy(graph), cudaStreamDestroy(stream);
}

int main(int argc, char **argv) {
  // The second round finds whether anything of cuvet's outlives the context.
  for (int round = 0; round < 2; round++) {
    CK(cudaMalloc(&d, 128));
    CK(cudaMalloc(&slot, 8));
    if (round == 0) variables(), memory();
    launches();
    graphs(argc > 1 && !strcmp(argv[1], "graph-overrun") ? 33 : 32);
    CK(cudaGetLastError());
    cudaFree(d), cudaFree(slot);
    CK(cudaDeviceReset());
  }
  puts("ok");
}
