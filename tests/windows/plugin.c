/* WORK is the function's name, and WORDS the size of its frame. */
/* NOLINTNEXTLINE(misc-use-internal-linkage): the DLL exports it. */
__declspec(dllexport) long WORK(long turns) {
  volatile long words[WORDS] = {0};
  for (long i = 0; i < turns; ++i) words[0] += i;
  return words[0];
}
