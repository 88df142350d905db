// A small CUDA runtime over the public driver API, for programs built with `-cudart none`. NVIDIA's own needs private
// tables that a stand-in driver lacks. Like NVIDIA's it is linked statically, finds the driver's functions through
// cuGetProcAddress, and loads libraries at first use.
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <cuda_runtime.h>
#include <map>

namespace stand_in {
inline void *find(const char *name) {
  // The stand-in driver is a second copy of cuvet's library, which must not join the run.
  unsetenv("CUVET_CHANNEL");
  void *function = nullptr;
  cuGetProcAddress(name, &function, 12000, 0, nullptr);
  return function;
}
#define RAW(name, ...) ((decltype(&name))stand_in::find(#name))(__VA_ARGS__)
inline void start() {
  static thread_local CUcontext context;
  if (!context) RAW(cuInit, 0), RAW(cuDevicePrimaryCtxRetain, &context, 0), RAW(cuCtxSetCurrent, context);
}
inline thread_local cudaError_t last;
inline cudaError_t note(CUresult status) { return status ? last = (cudaError_t)status : cudaSuccess; }
#define DRIVER(name, ...) (stand_in::start(), stand_in::note(((decltype(&name))stand_in::find(#name))(__VA_ARGS__)))

struct Module { void *wrapper; CUlibrary library; };
struct Name { Module *module; const char *name; };
inline std::map<const void *, Name> &names() {
  static auto *names = new std::map<const void *, Name>;
  return *names;
}
inline CUlibrary library(const void *host) {
  Module *module = names()[host].module;
  if (!module->library) DRIVER(cuLibraryLoadData, &module->library, module->wrapper, 0, 0, 0, 0, 0, 0);
  return module->library;
}
inline CUkernel kernel(const void *stub) {
  CUkernel kernel = (CUkernel)stub;
  if (names().count(stub)) DRIVER(cuLibraryGetKernel, &kernel, library(stub), names()[stub].name);
  return kernel;
}
}  // namespace stand_in

extern "C" {
using namespace stand_in;
void **__cudaRegisterFatBinary(void *wrapper) { return (void **)new Module{wrapper}; }
void __cudaRegisterFatBinaryEnd(void **) {}
void __cudaUnregisterFatBinary(void **) {}
char __cudaInitModule(void **) { return 1; }
void __cudaRegisterFunction(void **module, const char *stub, char *, const char *name, int, uint3 *, uint3 *, dim3 *, dim3 *, int *) {
  names()[stub] = {(Module *)module, name};
}
void __cudaRegisterVar(void **module, char *host, char *, const char *name, int, size_t, int, int) {
  names()[host] = {(Module *)module, name};
}
// cuvet keeps the configuration of a `<<<>>>` itself.
unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, CUstream_st *) { abort(); }
cudaError_t __cudaPopCallConfiguration(dim3 *, dim3 *, size_t *, void *) { abort(); }
cudaError_t __cudaGetKernel(cudaKernel_t *out, const void *stub) { return *out = kernel(stub), cudaSuccess; }
cudaError_t cudaLaunchKernel(const void *stub, dim3 grid, dim3 block, void **arguments, size_t shared, cudaStream_t stream) {
  return DRIVER(cuLaunchKernel, (CUfunction)kernel(stub), grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream, arguments, 0);
}
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments, size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel((const void *)kernel, grid, block, arguments, shared, stream);
}
cudaError_t cudaGetFuncBySymbol(cudaFunction_t *out, const void *stub) { return DRIVER(cuKernelGetFunction, out, kernel(stub)); }
cudaError_t cudaGetSymbolAddress(void **out, const void *host) {
  if (!names().count(host)) return last = cudaErrorInvalidSymbol;
  return DRIVER(cuLibraryGetGlobal, (CUdeviceptr *)out, 0, library(host), names()[host].name);
}
cudaError_t cudaMemcpyFromSymbol(void *to, const void *host, size_t size, size_t offset, cudaMemcpyKind kind) {
  void *from;
  return cudaGetSymbolAddress(&from, host) ?: cudaMemcpy(to, (char *)from + offset, size, kind);
}
cudaError_t cudaMalloc(void **out, size_t size) { return DRIVER(cuMemAlloc, (CUdeviceptr *)out, size); }
cudaError_t cudaFree(void *p) { return p ? DRIVER(cuMemFree, (CUdeviceptr)p) : cudaSuccess; }
cudaError_t cudaMemcpy(void *to, const void *from, size_t size, cudaMemcpyKind) { return DRIVER(cuMemcpy, (CUdeviceptr)to, (CUdeviceptr)from, size); }
cudaError_t cudaMemset(void *p, int value, size_t size) { return DRIVER(cuMemsetD8, (CUdeviceptr)p, value, size); }
cudaError_t cudaDeviceSynchronize() { return DRIVER(cuCtxSynchronize); }
cudaError_t cudaGetLastError() {
  cudaError_t status = last;
  return last = cudaSuccess, status;
}
const char *cudaGetErrorName(cudaError_t status) { return status ? "failed" : "cudaSuccess"; }
const char *cudaGetErrorString(cudaError_t status) { return cudaGetErrorName(status); }
}
