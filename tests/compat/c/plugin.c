/* A library that stacks.c loads after it has made its code map. */

/* The addition keeps the call from being a tail call, which would leave no frame to walk. */
/* NOLINTNEXTLINE(misc-use-internal-linkage): stacks.c finds it with dlsym. */
int CallBack(void (*callee)(void), int number) {
  callee();
  return number + 1;
}
