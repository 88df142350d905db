// What the API tests share. Each program holds several cases, and runs the one that its argument names.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#define EXPECT(condition) \
  do { \
    if (!(condition)) { \
      printf("line %d: %s\n", __LINE__, #condition); \
      exit(1); \
    } \
  } while (0)

#define GIVES(call, wanted) \
  do { \
    int got = (call); \
    if (got != (wanted)) { \
      printf("line %d: %s gave %d\n", __LINE__, #call, got); \
      exit(1); \
    } \
  } while (0)

#define OK(call) GIVES(call, 0)
#define CASE(name) Case{#name, name}

struct Case {
  const char* name;
  void (*run)();
};

inline int run_case(int argc, char** argv, std::initializer_list<Case> cases) {
  for (const Case& candidate : cases) {
    if (argc > 1 && strcmp(argv[1], candidate.name) == 0) {
      candidate.run();
      return puts("ok") < 0;
    }
  }
  return puts("no such case"), 2;
}
