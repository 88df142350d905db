// Kernels for launcher.cpp with faults that only a replay finds, and look-alikes. `a` and `b` hold 64 ones.
struct Held {
  char tag;
  int *inner, **loaded, *freed;
};
#define KERNEL(name) extern "C" __global__ void name(Held held, int *a, int *b, int *out, int n)
#define T (int)threadIdx.x

__device__ int steps[2] = {1, 0};

// What follows the barrier's absence depends on a variable, and on memory that only a loaded pointer leads to.
__device__ void mirror(bool waits, const Held &held, int *out) {
  __shared__ int tile[64];
  tile[T] = T;
  if (waits) __syncthreads();
  int seen = tile[T ^ 32 * steps[0] * held.loaded[1][T]];
  if (blockIdx.x == 0 || seen < 0) out[T] = seen;
}
KERNEL(with_barrier) { mirror(true, held, out); }
KERNEL(no_barrier) { mirror(false, held, out); }
KERNEL(no_barrier_in_last_block) { mirror(blockIdx.x + 1 < gridDim.x, held, out); }
KERNEL(no_barrier_in_one_block) { mirror(blockIdx.x != 77, held, out); }

// No data decides its addresses, so a replay needs none.
KERNEL(plainly_no_barrier) {
  __shared__ int tile[64];
  tile[T] = a[T];
  if (blockIdx.x == 0) out[T] = tile[T ^ 32];
}
// It would race if `a` held zeros.
KERNEL(spread_by_data) {
  if (blockIdx.x == 0) out[T * a[T]] = 5 + T;
}
KERNEL(adds_and_counts) {
  if (blockIdx.x == 0) out[T] += 1;
  if (T == 0) atomicAdd(a, 1);
}
KERNEL(sends_garbage) {
  if (blockIdx.x == 0) out[T] = out[64 + T] + 1;
}

__constant__ int weights[2] = {3, 4};
KERNEL(reads_constants) {
  if (blockIdx.x == 0) out[T] = weights[T % 2];
}

KERNEL(lost_update) {
  if (T == 0) *out += 1;
}
KERNEL(counts_once) {
  if (T == 0) atomicAdd(out, 1);
}
KERNEL(raises_a_flag) {
  if (blockIdx.x != 0 || T != 0) return;
  *out = 7;
  __threadfence();
  *(volatile int *)a = 2;
}
KERNEL(waits_for_the_block_before) {
  if (T != 0) return;
  while (atomicAdd(out, 0) != blockIdx.x + 1) {}
  atomicAdd(out, 1);
}
KERNEL(branches_on_garbage) {
  __shared__ int flags[64];
  if (T < n / 2) flags[T] = 1;
  __syncthreads();
  if (flags[T] == 12345) atomicAdd(out, 1);
}
