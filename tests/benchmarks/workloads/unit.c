/* A small unit of a C project, for a parallel make to compile many times. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int CompareWords(const void* a, const void* b) {
  return strcmp(*(const char* const*)a, *(const char* const*)b);
}

/* NOLINTNEXTLINE(misc-use-internal-linkage): the compiler would drop a static one. */
void PrintCounts(const char** words, size_t count) {
  qsort((void*)words, count, sizeof *words, CompareWords);
  for (size_t first = 0, next = 0; first < count; first = next) {
    while (next < count && strcmp(words[first], words[next]) == 0) ++next;
    printf("%zu %s\n", next - first, words[first]);
  }
}
