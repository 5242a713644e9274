/* Usage: plugin_host open|deep|unlink|memfd|crash PLUGIN
 * Runs a plugin that it has loaded in one of those ways. Built as a library, it does so from there.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <time.h>
#include <unistd.h>

static void* Load(const char* way, const char* path) {
  if (strcmp(way, "memfd") == 0) {
    char name[32];
    const int copy = memfd_create("plugin", 0);
    sendfile(copy, open(path, O_RDONLY), NULL, INT32_MAX);
    snprintf(name, sizeof name, "/proc/self/fd/%d", copy);
    return dlopen(name, RTLD_LAZY);
  }
  void* plugin = dlopen(path, RTLD_LAZY | (strcmp(way, "deep") == 0 ? RTLD_DEEPBIND : 0));
  if (strcmp(way, "unlink") == 0) unlink(path);
  return plugin;
}

int main(int argc, char** argv) {
  void* plugin = argc == 3 ? Load(argv[1], argv[2]) : NULL;
  if (!plugin) return 1;
  int64_t (*run)(int64_t) = __extension__(int64_t (*)(int64_t)) dlsym(plugin, "PluginMain");
  for (const clock_t end = clock() + CLOCKS_PER_SEC * 3 / 10; clock() < end;) run(100000);
  if (strcmp(argv[1], "crash") == 0) abort();
  return 0;
}
