/* Usage: regex loop|mixed SECONDS
 * Runs PCRE2's JIT. The second pattern recurses, and calls back into C. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int Callout(pcre2_callout_block* block, void* count) {
  *(size_t*)count += block->current_position;
  return 0;
}

static pcre2_code* Compile(const char* pattern) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
  if (code == NULL || pcre2_jit_compile(code, PCRE2_JIT_COMPLETE) != 0) abort();
  return code;
}

int main(int argc, char** argv) {
  static unsigned char text[100000];
  if (argc != 3) return 2;
  for (size_t i = 0; i < sizeof text; ++i) text[i] = "ab (cd (e) f) gh@ij "[i % 20];
  const pcre2_code* const patterns[] = {Compile("(\\w+\\s?)+@(\\w+\\.)+com\\b"),
                                        Compile("(\\((?:[^()]++|(?1))*\\))(?C1)\\d")};
  const int pattern_count = strcmp(argv[1], "mixed") == 0 ? 2 : 1;
  size_t count = 0;
  pcre2_match_context* context = pcre2_match_context_create(NULL);
  pcre2_set_callout(context, Callout, &count);
  pcre2_match_data* match = pcre2_match_data_create(8, NULL);
  for (int turn = 0; clock() < strtol(argv[2], NULL, 10) * CLOCKS_PER_SEC; ++turn)
    pcre2_jit_match(patterns[turn % pattern_count], text, sizeof text, 0, 0, match, context);
  return 0;
}
