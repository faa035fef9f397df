// Preloaded, it finds writes to freed memory, which would otherwise crash a process only now and then.
#include <malloc.h>
#include <string.h>

enum { kMostBytes = 256, kMostBlocks = 1 << 24, kPoison = 0xdd };

void __libc_free(void*);

static unsigned char* kept[kMostBlocks];
static long count = kMostBlocks;

// From here on, small blocks are poisoned and never reused.
void watch_freed(void) { count = 0; }

void free(void* block) {
  const size_t size = malloc_usable_size(block);
  const long index = size && size <= kMostBytes ? __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED) : kMostBlocks;
  if (index < kMostBlocks) kept[index] = memset(block, kPoison, size);
  else __libc_free(block);
}

// Returns how many bytes were written after their free, or -1 if there were too many blocks to tell.
long count_written(void) {
  if (count > kMostBlocks) return -1;
  long written = 0;
  for (long i = 0; i < count; ++i)
    for (size_t at = malloc_usable_size(kept[i]); at--;) written += kept[i][at] != kPoison;
  return written;
}
