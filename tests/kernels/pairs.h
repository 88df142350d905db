// Each case is a bug and its correct look-alike, as `template <bool FIXED>`. The arguments choose one.
// A line of the buggy half that its finding must name ends in `// CASE: KIND`, or `// CASE: KIND warning`.
// A case with no such line is only ever run as the correct half.
#include "../instructions/cases.h"

struct Pair {
  const char* name;
  void (*buggy)();
  void (*fixed)();
};

#define PAIR(name) {#name, name<false>, name<true>}
#define CORRECT(name) {#name, nullptr, name}

// With no arguments, it lists the cases.
inline int run_pairs(int argc, char** argv, std::initializer_list<Pair> pairs) {
  for (const Pair& pair : pairs) {
    if (argc < 3) {
      printf("%s %s\n", pair.name, pair.buggy ? "pair" : "correct");
    } else if (strcmp(argv[1], pair.name) == 0) {
      return run_cases(argc, argv, {{pair.name, strcmp(argv[2], "fixed") == 0 ? pair.fixed : pair.buggy}});
    }
  }
  return argc >= 3;
}

template <class T>
std::vector<T> zeros(int count) {
  return std::vector<T>(count);
}
