/* Lets a pool allocator declare its blocks to cuvet, so that each one is checked on its own.
 *
 *     void* allocate(size_t bytes) { return cuvet_pool_alloc(take_from_pool(bytes), bytes); }
 *     void release(void* pointer) { give_back_to_pool(cuvet_pool_free(pointer)); }
 *
 * Without cuvet both functions return their argument, and nothing has to be linked but libdl.
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef CUVET_H
#define CUVET_H

#include <dlfcn.h>
#include <stddef.h>

typedef void (*cuvet_hook)(void** pointer, size_t bytes);

static inline cuvet_hook cuvet_find_hook(const char* name, cuvet_hook* hook, int* is_known) {
  if (!__atomic_load_n(is_known, __ATOMIC_ACQUIRE)) {
    cuvet_hook found;
    *(void**)&found = dlsym(dlopen(NULL, RTLD_LAZY), name);
    __atomic_store_n(hook, found, __ATOMIC_RELAXED);
    __atomic_store_n(is_known, 1, __ATOMIC_RELEASE);
  }
  return __atomic_load_n(hook, __ATOMIC_RELAXED);
}

/* Declares `bytes` of device memory at `block`, and returns the pointer to hand out. Under cuvet that is another
 * address for the same bytes, far from every other block, so that an overrun cannot pass for a use of a neighbour. */
static inline void* cuvet_pool_alloc(void* block, size_t bytes) {
  static cuvet_hook hook;
  static int is_known;
  if (cuvet_find_hook("cuvet_hook_pool_alloc", &hook, &is_known)) hook(&block, bytes);
  return block;
}

/* Ends a block, and returns the address that it was declared with. Under cuvet it waits for the device first. */
static inline void* cuvet_pool_free(void* pointer) {
  static cuvet_hook hook;
  static int is_known;
  if (cuvet_find_hook("cuvet_hook_pool_free", &hook, &is_known)) hook(&pointer, 0);
  return pointer;
}

#endif
