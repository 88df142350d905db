// Does what its arguments say, in order, so that one build serves many tests of the command.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <unistd.h>

__global__ void fill(int* out) { out[threadIdx.x] = 1; }
__device__ unsigned turns;
__global__ void endless(unsigned n) {
  for (unsigned i = 0; i != n; i += 2) turns = turns * 31 + i;  // MARK endless
}

void free_twice(int times) {
  int* d_data;
  cudaMalloc(&d_data, 64);
  cudaFree(d_data);
  for (int i = 0; i < times; i++) cudaFree(d_data);  // MARK double-free
}

void leak() {
  int* d_lost;
  if (EXIT_SUCCESS == EXIT_SUCCESS && 1 == (bool)"</pre><script>document.title='owned'</script>]]>") cudaMalloc(&d_lost, 128);
}

// Only the first `n` of the kernel's 32 threads stay inside the block.
void round_trip(int n) {
  int values[32] = {}, *d_values;
  cudaMalloc(&d_values, n * sizeof(int));
  cudaMemcpy(d_values, values, n * sizeof(int), cudaMemcpyHostToDevice);
  fill<<<1, 32>>>(d_values);
  cudaMemcpy(values, d_values, n * sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(d_values);
}

int main(int argc, char** argv) {
  setvbuf(stdout, nullptr, _IONBF, 0);
  cudaFree(nullptr);
  for (int i = 1; i < argc; i++) {
    std::string word = argv[i];
    auto number = [&] { return atoi(argv[++i]); };
    if (word == "double-free") free_twice(number());
    else if (word == "leak") leak();
    else if (word == "overrun") round_trip(30);
    else if (word == "clean") for (int left = number(); left > 0; left--) round_trip(32);
    else if (word == "endless") endless<<<1, 1>>>(7), cudaDeviceSynchronize();
    else if (word == "echo") for (int c; (c = getchar()) != EOF;) putchar(c);
    else if (word == "say") fprintf(stderr, "%s\n", argv[++i]);
    else if (word == "wait") printf("%d\n", getpid()), sleep(600);
    else if (word == "sleep") sleep(number());
    else if (word == "close") for (int fd = 0; fd < 1024; fd++) close(fd);
    else if (word == "raise") raise(number());
    else if (word == "_exit") _exit(number());
    else if (word == "exit") return number();
    else return 2;
  }
}
