// Launches kernels of accesses.cu or replays.cu through the driver API alone, so that a stand-in driver can serve it.
// Usage: launcher MODULE STEP... A step is a kernel's name, or a word that changes how the later ones are launched.
// link: -lcuda -cudart none
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <initializer_list>
#include <string>
#define CK(call) do { if (int status = (call)) { printf("error %d at line %d\n", status, __LINE__); exit(1); } } while (0)

int main(int argc, char **argv) {
  // The stand-in driver is a second copy of cuvet's library, which must not join the run.
  unsetenv("CUVET_CHANNEL");
  CUcontext context;
  CUmodule module;
  CUstream stream, second;
  CK(cuInit(0));
  CK(cuCtxCreate(&context, nullptr, 0, 0));
  CK(cuModuleLoad(&module, argv[1]));
  CK(cuStreamCreate(&stream, 0));
  CK(cuStreamCreate(&second, 0));
  struct { CUdeviceptr tag, inner, loaded, freed; } held{};
  CUdeviceptr a, b, out, base;
  CK(cuMemAlloc(&held.freed, 256));
  CK(cuMemFree(held.freed));
  for (CUdeviceptr *p : {&a, &b, &held.inner, &held.loaded, &out}) {
    CK(cuMemAlloc(p, p == &out ? 512 : 256));
    CK(cuMemsetD32(*p, 1, 64));
  }
  CUdeviceptr loaded[] = {a, b, held.freed, b + 256};
  CK(cuMemcpyHtoD(held.loaded, loaded, sizeof loaded));
  size_t size;
  CK(cuMemGetAddressRange(&base, &size, a + 255));
  if (base != a || size != 256 || !cuMemGetAddressRange(&base, &size, held.freed)) puts("the padding shows");

  int n = 64;
  void *arguments[] = {&held, &a, &b, &out, &n};
  std::string way;
  for (int i = 2; i < argc; i++) {
    CUfunction kernel;
    if (cuModuleGetFunction(&kernel, module, argv[i])) {
      way = argv[i];
      continue;
    }
    if (way == "new-weights") {
      CK(cuModuleGetGlobal(&base, nullptr, module, "weights"));
      CK(cuMemcpyHtoD(base, &i, sizeof i));
    }
    CUgraph graph = nullptr;
    if (way == "node") {
      CUgraphNode node;
      CUDA_KERNEL_NODE_PARAMS parameters{kernel, 2, 1, 1, 64, 1, 1, 256, arguments};
      CK(cuGraphCreate(&graph, 0));
      CK(cuGraphAddKernelNode(&node, graph, nullptr, 0, &parameters));
      CK(cuGraphKernelNodeGetParams(node, &parameters));
      if (parameters.func != kernel) puts("the twin shows");
    } else if (way == "buffer") {
      struct { decltype(held) first; CUdeviceptr a, b, out; int n; } packed{held, a, b, out, n};
      size = (char *)(&packed.n + 1) - (char *)&packed;
      void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
      CK(cuLaunchKernel(kernel, 2, 1, 1, 64, 1, 1, 256, stream, nullptr, extra));
    } else {
      bool is_captured = way.rfind("captured", 0) == 0;
      if (is_captured) CK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
      if (way == "narrow-first") CK(cuLaunchKernel(kernel, 1, 1, 1, 8, 1, 1, 256, stream, arguments, nullptr));
      CK(cuLaunchKernel(kernel, way == "wide" ? 500 : 2, 1, 1, 64, 1, 1, 256, stream, arguments, nullptr));
      if (way == "captured-fill-of-freed") CK(cuMemsetD32Async(b, 1, 64, stream));
      if (is_captured) CK(cuStreamEndCapture(stream, &graph));
      if (way == "two-streams-in-turn") CK(cuStreamSynchronize(stream));
      if (way.rfind("two-streams", 0) == 0) {
        CK(cuLaunchKernel(kernel, 3, 1, 1, 64, 1, 1, 256, second, arguments, nullptr));
        CK(cuStreamSynchronize(second));
      }
    }
    if (graph) {
      CUgraphExec exec;
      CK(cuGraphInstantiate(&exec, graph, 0));
      if (way.find("freed") != std::string::npos) CK(cuMemFree(way == "captured-fill-of-freed" ? b : a));
      for (int round = 0; round < 2; round++) CK(cuGraphLaunch(exec, stream));
    }
    if (way == "unawaited") return 0;
    if (way == "overwritten") CK(cuMemsetD32Async(a, 0, 64, stream));
    int first = 0, status = cuStreamSynchronize(stream);
    if (!status) CK(cuMemcpyDtoH(&first, out, sizeof first));
    if (way == "killed") raise(SIGKILL);
    printf("%d %d\n", status, first);
  }
  cuCtxDestroy(context);
}
