// One program holds several cases, and its argument chooses one. A correct case prints "ok".
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <vector>

#define EXPECT(condition) \
  if (!(condition)) printf("line %d: not %s\n", __LINE__, #condition), exit(1)

struct Case {
  const char* name;
  void (*run)();
};

inline int run_cases(int argc, char** argv, std::initializer_list<Case> cases) {
  for (const Case& one : cases) {
    if (argc < 2 || strcmp(argv[1], one.name) != 0) continue;
    one.run();
    cudaError_t status = cudaDeviceSynchronize();
    puts(status == cudaSuccess ? "ok" : cudaGetErrorName(status));
    return 0;
  }
  return 2;
}

template <class T>
struct Buffer {
  T* data;
  size_t count;
  explicit Buffer(size_t count) : count(count) { cudaMalloc(&data, count * sizeof(T)); }
  explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) {
    cudaMemcpy(data, values.data(), count * sizeof(T), cudaMemcpyHostToDevice);
  }
  ~Buffer() { cudaFree(data); }
  std::vector<T> read() const {
    std::vector<T> values(count);
    cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost);
    return values;
  }
};

template <class T>
std::vector<T> counting(int count, int modulus = 1 << 30) {
  std::vector<T> values;
  for (int i = 0; i < count; i++) values.push_back(T(float(i % modulus)));
  return values;
}
