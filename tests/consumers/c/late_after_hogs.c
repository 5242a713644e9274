/* Loads each library in turn, and says which the loader refuses. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    if (dlopen(argv[i], RTLD_NOW) != NULL) continue;
    printf("%s\n", dlerror());
    return 1;
  }
  return 0;
}
