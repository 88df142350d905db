// The cost of CUDA calls, and how it grows: `calls CASE COUNT` does COUNT operations, checks their results, and
// prints `ok`, with the time for each on stderr.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define EXPECT(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) EXPECT((call) == cudaSuccess)

__global__ void increment(long* count) { ++*count; }

static long round_trip(long* device, long value) {
  long back;
  OK(cudaMemcpy(device, &value, sizeof value, cudaMemcpyHostToDevice));
  OK(cudaMemcpy(&back, device, sizeof back, cudaMemcpyDeviceToHost));
  return back;
}

static void system_calls(long count) {
  for (long i = 0; i < count; i++) EXPECT(syscall(SYS_getpid) > 0);
}

static void copies(long count) {
  long* device;
  OK(cudaMalloc(&device, sizeof(long)));
  for (long i = 0; i < count / 2; i++) EXPECT(round_trip(device, i) == i);
  OK(cudaFree(device));
}

static void on_threads(long count, bool with_kernel) {
  std::vector<std::thread> all;
  for (long thread = 0; thread < 64; thread++) {
    all.emplace_back([=] {
      for (long i = thread; i < count; i += 64) {
        long* device;
        OK(cudaMalloc(&device, 256));
        EXPECT(round_trip(device, i) == i);
        if (with_kernel) increment<<<1, 1>>>(device);
        OK(cudaFree(device));
      }
    });
  }
  for (std::thread& thread : all) thread.join();
}

static void threads(long count) { on_threads(count, false); }
static void launching_threads(long count) { on_threads(count, true); }

static void live_allocations(long count) {
  std::vector<long*> all(count);
  for (long*& device : all) OK(cudaMalloc(&device, 64));
  for (long i = 0; i < count; i++) EXPECT(round_trip(all[i], i) == i);
  for (long* device : all) OK(cudaFree(device));
}

static void launches(long count) {
  long *device, total;
  OK(cudaMalloc(&device, sizeof(long)));
  OK(cudaMemset(device, 0, sizeof(long)));
  for (long i = 0; i < count; i++) increment<<<1, 1>>>(device);
  OK(cudaMemcpy(&total, device, sizeof total, cudaMemcpyDeviceToHost));
  EXPECT(total == count);
  OK(cudaFree(device));
}

// Touches `count` places in 10 GB.
static void sparse(long count) {
  const long longs = (10L << 30) / sizeof(long);
  long* device;
  OK(cudaMalloc(&device, longs * sizeof(long)));
  for (long i = 0; i < count; i++) {
    long* place = device + longs - 1 - i * (longs / count);
    EXPECT(round_trip(place, i) == i);
    increment<<<1, 1>>>(place);
  }
  OK(cudaFree(device));
}

int main(int argc, char** argv) {
  const struct { std::string name; void (*run)(long); } cases[] = {
      {"system_calls", system_calls}, {"copies", copies}, {"threads", threads}, {"launching_threads", launching_threads},
      {"live_allocations", live_allocations}, {"launches", launches}, {"sparse", sparse}};
  OK(cudaFree(nullptr));
  for (const auto& candidate : cases) {
    if (argc != 3 || candidate.name != argv[1]) continue;
    auto start = std::chrono::steady_clock::now();
    candidate.run(atol(argv[2]));
    std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    fprintf(stderr, "%s: %.2f microseconds each\n", argv[1], time.count() / atol(argv[2]));
    return puts("ok") < 0;
  }
  return puts("usage: calls CASE COUNT"), 2;
}
