// Kernels for the rewriter, all with one signature. A line marked `FAULT kind` must draw that finding, and no other
// line may draw any. With no argument, this runs every kernel whose name does not start with `fatal`.
#include <cassert>
#include <cstdint>
#include <cstdio>
#include <cstring>

constexpr int N = 64;
struct Held {
  char tag;
  int *inner, **loaded, *freed;  // loaded holds a, b, freed and b + N
};
#define KERNEL(name) extern "C" __global__ void name(Held held, int *a, int *b, int *out, int n)
#define T (int)threadIdx.x
#define RESULT out[blockIdx.x * N + T]

__device__ int table[N] = {1, 2, 3, 4};
__constant__ int weights[4] = {5, 6, 7, 8};

KERNEL(global_past_the_end) {
  RESULT = a[T + 2] + 1;  // FAULT out-of-bounds
}
KERNEL(global_before_the_start) {
  RESULT = a[T];
  if (blockIdx.x == 1 && T < 3) b[T - 3] = 1;  // FAULT out-of-bounds
}
KERNEL(one_of_several_merged) {
  int sum = a[T / 2];
  sum += a[T / 2 + 33];  // FAULT out-of-bounds
  RESULT = sum + a[T / 2 + 1];
}
KERNEL(some_of_many_merged) {
  int *row = a + T / 2 + 8;
  int sum = row[0] + row[-3] * row[5];
  sum += row[-9];  // FAULT out-of-bounds
  sum ^= row[24];
  sum += row[26];  // FAULT out-of-bounds
  RESULT = sum + row[1];
}
KERNEL(guarded_neighbours) {
  int sum = a[T];
  if (T > 0) sum += a[T - 1];
  if (T < n) sum ^= a[(unsigned)T + n / N];  // FAULT out-of-bounds
  if (T % 2) RESULT = sum;
}
KERNEL(vector_straddles_the_end) {
  RESULT = ((int4 *)held.inner)[T % 2].w;  // FAULT out-of-bounds
}
KERNEL(index_from_memory) {
  RESULT = b[a[T] + 1];  // FAULT out-of-bounds
}
KERNEL(pointer_from_memory) {
  int *row = held.loaded[T % 2];
  RESULT = row[T + 1];  // FAULT out-of-bounds
}
KERNEL(stale_parameter) {
  RESULT = held.freed[T];  // FAULT use-after-free
}
KERNEL(stale_from_memory) {
  int *row = held.loaded[T % 3];
  RESULT = row[T];  // FAULT use-after-free
}
KERNEL(selected_pointer) {
  int *either = T % 2 ? held.inner : a;
  RESULT = either[T % 8];  // FAULT out-of-bounds
}
KERNEL(loop_runs_over) {
  int sum = 0;
  for (int i = 0; i <= n; i++) sum += a[i];  // FAULT out-of-bounds
  RESULT = sum;
}
KERNEL(atomic_past_the_end) {
  if (T == 9) atomicAdd(&b[n], 1);  // FAULT out-of-bounds
}
KERNEL(shared_into_next) {
  __shared__ int first[N], second[N];
  first[T] = second[T] = T;
  __syncthreads();
  int next = first[T + 1];  // FAULT out-of-bounds
  RESULT = next + second[N - 1 - T];
}
KERNEL(dynamic_shared_past_the_end) {
  extern __shared__ int dynamic[];
  dynamic[T + n - 60] = T;  // FAULT out-of-bounds
}
KERNEL(local_past_the_end) {
  int own[8];
  for (int i = 0; i < 8; i++) own[i] = a[i];
  RESULT = own[T % 8 + T / 63 * n];  // FAULT out-of-bounds
}
KERNEL(constant_past_the_end) {
  RESULT = weights[T % 5];  // FAULT out-of-bounds
}
KERNEL(variable_past_the_end) {
  RESULT = table[T + 1];  // FAULT out-of-bounds
}
__device__ __noinline__ int element(const int *array, int index) {
  return array[index];  // FAULT out-of-bounds
}
__device__ __noinline__ int next_element(const int *array, int index) { return element(array, index + 1); }
KERNEL(shared_through_calls) {
  __shared__ int tile[N];
  tile[T] = element(a, T);
  __syncthreads();
  RESULT = next_element(tile, T);
}

struct Same {
  __device__ virtual int2 of(const int *array, int index) const { return {array[index], 1}; }
};
struct Next : Same {
  __device__ int2 of(const int *array, int index) const override {
    return {array[index + 1], 2};  // FAULT out-of-bounds
  }
};
KERNEL(virtual_call) {
  Same same;
  Next next;
  const Same *chosen = T % 2 ? &next : &same;
  asm volatile("" : "+l"(chosen)::"memory");
  int2 pair = chosen->of(a, T);
  RESULT = pair.x * pair.y;
}

__device__ int own_element(const int *array, int index) { return array[index]; }
__device__ int element_before(const int *array, int index) {
  return array[index - 2];  // FAULT out-of-bounds
}
__device__ int (*pickers[2])(const int *, int) = {own_element, element_before};
KERNEL(function_pointer) { RESULT = (T < n - 1 ? pickers[T % 2] : own_element)(a, T); }

KERNEL(difference_of_pointers) {
  const int *p = a + T;
  RESULT = *(const int *)((const char *)b + ((const char *)p - (const char *)a)) + held.loaded[3][-1 - T];
}
KERNEL(swapped_in_a_loop) {
  __shared__ int left[N], right[2 * N];
  int *from = left, *to = right;
  from[T] = a[T];
  for (int round = 0; round < n / 16 + 1; round++) {
    __syncthreads();
    to[T] = from[(T + 1) % N] + weights[round % 4];
    int *swap = from;
    from = to, to = swap;
  }
  RESULT = from[T];
}
KERNEL(any_space) {
  __shared__ int tile[N];
  int own[4] = {T, 2, 3, 4};
  tile[T] = 3 * T;
  const int *p = T % 4 == 0 ? tile + T : T % 4 == 1 ? own + a[T] % 4 : T % 4 == 2 ? table + T : a + T;
  RESULT = *p;
}
KERNEL(hidden_origin) {
  uintptr_t scrambled = (uintptr_t)(a + T) ^ (uintptr_t)n;
  asm volatile("" : "+l"(scrambled));
  RESULT = *(int *)(scrambled ^ (uintptr_t)n) + ((unsigned char *)b)[T + 1];
}
__device__ __noinline__ int sum_down(const int *p, int count) { return count ? sum_down(p + 1, count - 1) * 3 + *p : 0; }
KERNEL(recursion) { RESULT = sum_down(a + T / 2, n / 16); }

KERNEL(fatal_misaligned) {
  RESULT = *(int *)((char *)a + n / 32);  // FAULT misaligned-access
}
KERNEL(fatal_null) {
  RESULT = ((int *)(uintptr_t)(n - N))[T];  // FAULT invalid-device-pointer
}
KERNEL(fatal_assert) {
  assert(T < n - 1);  // FAULT device-assert
}

#define ENTRY(name) {#name, name}
struct {
  const char *name;
  void (*kernel)(Held, int *, int *, int *, int);
} kernels[] = {
    ENTRY(global_past_the_end), ENTRY(global_before_the_start), ENTRY(one_of_several_merged),
    ENTRY(some_of_many_merged), ENTRY(guarded_neighbours),
    ENTRY(vector_straddles_the_end), ENTRY(index_from_memory), ENTRY(pointer_from_memory), ENTRY(stale_parameter),
    ENTRY(stale_from_memory), ENTRY(selected_pointer), ENTRY(loop_runs_over), ENTRY(atomic_past_the_end),
    ENTRY(shared_into_next), ENTRY(dynamic_shared_past_the_end), ENTRY(local_past_the_end),
    ENTRY(constant_past_the_end), ENTRY(variable_past_the_end), ENTRY(shared_through_calls), ENTRY(virtual_call),
    ENTRY(function_pointer), ENTRY(difference_of_pointers), ENTRY(swapped_in_a_loop), ENTRY(any_space), ENTRY(hidden_origin), ENTRY(recursion),
    ENTRY(fatal_misaligned), ENTRY(fatal_null), ENTRY(fatal_assert)};

int main(int argc, char **argv) {
  int ramp[2 * N], *a, *b, *out;
  for (int i = 0; i < N; i++) ramp[i] = i;
  Held held{};
  for (int **p : {&a, &b, &held.freed}) cudaMalloc(p, N * sizeof(int));
  cudaMalloc(&out, sizeof ramp), cudaMalloc(&held.inner, 6 * sizeof(int)), cudaMalloc(&held.loaded, 32);
  int *loaded[] = {a, b, held.freed, b + N};
  cudaMemcpy(held.loaded, loaded, sizeof loaded, cudaMemcpyHostToDevice);
  cudaMemcpy(held.inner, ramp, 6 * sizeof(int), cudaMemcpyHostToDevice);
  for (int *p : {a, b}) cudaMemcpy(p, ramp, N * sizeof(int), cudaMemcpyHostToDevice);
  cudaFree(held.freed);
  for (auto [name, kernel] : kernels) {
    if (argc > 1 ? strcmp(name, argv[1]) : !strncmp(name, "fatal", 5)) continue;
    cudaMemset(out, 0, sizeof ramp);
    kernel<<<2, N, N * sizeof(int)>>>(held, a, b, out, N);
    cudaError_t status = cudaMemcpy(ramp, out, sizeof ramp, cudaMemcpyDeviceToHost);
    unsigned sum = 0;
    for (int value : ramp) sum = sum * 31 + value;
    printf("%s %s %u\n", name, cudaGetErrorName(status), status ? 0 : sum);
  }
  for (void *p : {(void *)a, (void *)b, (void *)out, (void *)held.inner, (void *)held.loaded}) cudaFree(p);
}
