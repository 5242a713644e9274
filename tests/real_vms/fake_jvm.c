/* Usage: fake_jvm ADAPTER [VERSION]
 * Loads the adapter as a JVM would. With a VERSION, it has HotSpot's tables, which describe that
 * and nothing else. Link it with -rdynamic, so that it exports them. */
#include <dlfcn.h>
#include <jni.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

struct Row {
  const char* type;
  const char* field;
  const char* field_type;
  int32_t is_static;
  const void* address;
};

static int64_t version;
static const struct Row kRows[2] = {
    {"Abstract_VM_Version", "_vm_major_version", "int", 1, &version}};

/* NOLINTBEGIN(readability-identifier-naming,misc-use-internal-linkage): HotSpot exports these. */
const struct Row* gHotSpotVMStructs;
uint64_t gHotSpotVMStructEntryArrayStride = sizeof(struct Row);
uint64_t gHotSpotVMStructEntryTypeNameOffset = offsetof(struct Row, type);
uint64_t gHotSpotVMStructEntryFieldNameOffset = offsetof(struct Row, field);
uint64_t gHotSpotVMStructEntryTypeStringOffset = offsetof(struct Row, field_type);
uint64_t gHotSpotVMStructEntryIsStaticOffset = offsetof(struct Row, is_static);
uint64_t gHotSpotVMStructEntryAddressOffset = offsetof(struct Row, address);
/* NOLINTEND(readability-identifier-naming,misc-use-internal-linkage) */

static jint GetEnv(JavaVM* vm, void** env, jint wanted) {
  (void)vm, (void)env, (void)wanted;
  return JNI_EVERSION;
}

int main(int argc, char** argv) {
  const struct JNIInvokeInterface_ functions = {.GetEnv = GetEnv};
  JavaVM vm = &functions;
  jint (*on_load)(JavaVM*, char*, void*) = NULL;
  if (argc > 2) {
    version = strtol(argv[2], NULL, 10);
    gHotSpotVMStructs = kRows;
  }
  *(void**)&on_load = dlsym(dlopen(argv[1], RTLD_NOW), "Agent_OnLoad");
  return on_load != NULL ? on_load(&vm, NULL, NULL) : 1;
}
