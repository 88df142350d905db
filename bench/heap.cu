// A host loop that does little but allocate: `heap COUNT` prints the processor time for each allocation on stderr.
#include <cstdio>
#include <cstdlib>
#include <ctime>

int main(int argc, char** argv) {
  if (argc != 2) return puts("usage: heap COUNT"), 2;
  cudaFree(nullptr);
  const long count = atol(argv[1]);
  static char* blocks[1024];
  unsigned random = 1;
  clock_t start = clock();
  for (long i = 0; i < count; i++) {
    random = random * 1664525 + 1013904223;
    char*& block = blocks[random >> 22];
    free(block);
    block = (char*)malloc(8 + (random >> 8) % 256);
    *block = 1;
  }
  fprintf(stderr, "heap: %.4f microseconds each\n", 1e6 * (clock() - start) / CLOCKS_PER_SEC / count);
}
