/* What a VM in C reads back: rules, dead code's names, and a profile. */
#define _GNU_SOURCE
#include <pthread.h>
#include <time.h>

#include "tests/publish/programs/small_jit.h"

#if VMP_VERSION_NUMBER < 200
#error "the version's number is not usable in #if"
#endif

static void CheckVersion(void) {
  char text[32];
  snprintf(text, sizeof text, "%d.%d.%d", VMP_VERSION_MAJOR, VMP_VERSION_MINOR, VMP_VERSION_PATCH);
  CHECK(strcmp(text, vmp_version()) == 0);
}

typedef struct {
  char bytes[4096];
  size_t size;
} Buffer;

static int Append(void* to, const char* bytes, size_t size) {
  Buffer* buffer = to;
  memcpy(buffer->bytes + buffer->size, bytes, size);
  buffer->size += size;
  return 0;
}

/* A JIT that compiles a block at a time starts each with the frame that the last one left. */
static void SeedInferenceWithARule(const SmallJit* jit) {
  enum { kBlockAt = 13, kBlockSize = kAdaptorAt - kBlockAt, kLastPopAt = 7 };
  vmp_rule rule = {.size = sizeof rule};
  CHECK(vmp_rule_at_address(NULL, (uintptr_t)jit->code + kBlockAt, &rule) == VMP_OK);
  CHECK(rule.cfa.base == kRsp && rule.cfa.offset == 32 && rule.registers[kRbp].offset == -24);

  const vmp_entry entry = {0, &rule};
  const vmp_infer_options options = {.size = sizeof options, .entries = &entry, .entry_count = 1};
  vmp_rules* inferred = NULL;
  CHECK(vmp_infer_rules(kCode + kBlockAt, kBlockSize, 4096, &options, &inferred, NULL) == VMP_OK);

  Buffer section = {{0}, 0};
  vmp_rules* imported = NULL;
  CHECK(vmp_rules_to_eh_frame(inferred, 4096, kBlockSize, 0, Append, &section) == VMP_OK);
  CHECK(vmp_rules_from_eh_frame(section.bytes, section.size, 0, 4096, kBlockSize, &imported) ==
        VMP_OK);
  CHECK(vmp_rules_at(imported, kLastPopAt, &rule) == VMP_OK && rule.cfa.offset == 16);
  CHECK(rule.registers[kRbx].kind == VMP_AT_CFA && rule.registers[kRbx].offset == -16);
  vmp_rules_free(inferred);
  vmp_rules_free(imported);

  CHECK(vmp_rule_at_address(NULL, 4096, &rule) == VMP_NOT_FOUND);
  rule.size = 0;
  CHECK(vmp_rule_at_address(NULL, (uintptr_t)jit->code, &rule) == VMP_INVALID_ARGUMENT);
}

static void IgnoreName(void* context, const vmp_function* function, uint32_t line, vmp_tier tier) {
  (void)context, (void)function, (void)line, (void)tier;
}

static int IsNamed(vmp_region_id id) {
  return vmp_describe(NULL, id, 0, IgnoreName, NULL) == VMP_OK;
}

static void KeepADeadRegionsName(void) {
  const SmallJit jit = Compile();
  vmp_name_keeper* keeper = vmp_name_keeper_new(NULL);
  vmp_pin* pin = vmp_pin_code(NULL);
  CHECK(vmp_remove_region(NULL, jit.outer) == VMP_OK);
  /* This pass cannot release the name, since the pinned walk has yet to queue its frames. */
  vmp_name_keeper_begin_pass(keeper);
  vmp_name_keeper_end_pass(keeper);
  vmp_unpin_code(NULL, pin);
  CHECK(vmp_remove_region(NULL, jit.inner) == VMP_OK);

  vmp_name_keeper_begin_pass(keeper);
  CHECK(IsNamed(jit.outer) && IsNamed(jit.inner));
  vmp_name_keeper_end_pass(keeper);
  CHECK(!IsNamed(jit.outer));
  vmp_name_keeper_free(keeper);
}

static void DoNothing(long argument) { (void)argument; }

static void* Work(void* jit) {
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;) {
    for (int i = 0; i < 100; ++i) EntryOf(jit)(DoNothing, 0);
  }
  return NULL;
}

static void PrintStack(const vmp_profile* profile, vmp_stack_id stack) {
  vmp_frame_info frame = {.size = sizeof frame};
  for (; vmp_profile_frame(profile, stack, &frame) == VMP_OK; stack = frame.caller)
    printf("%s:%u:%d;", frame.function.name, frame.line, (int)frame.tier);
  CHECK(stack == 0);
  printf("\n");
}

/* Prints the stack of each complete sample. */
static void ReadAProfile(SmallJit* jit) {
  const vmp_options options = {.size = sizeof options, .sample_all_threads = 1};
  vmp_profile* profile = NULL;
  pthread_t worker;
  CHECK(vmp_start(&options) == VMP_OK && pthread_create(&worker, NULL, Work, jit) == 0);
  CHECK(pthread_join(worker, NULL) == 0 && vmp_stop(&profile) == VMP_OK);

  int64_t weight = 0;
  vmp_thread_info thread = {.size = sizeof thread};
  for (size_t t = 0; vmp_profile_thread(profile, t, &thread) == VMP_OK; ++t) {
    vmp_sample_info sample = {.size = sizeof sample};
    size_t count = 0;
    size_t complete = 0;
    for (; vmp_profile_sample(profile, t, count, &sample) == VMP_OK; ++count) {
      weight += sample.weight_ns;
      if (sample.why_incomplete != NULL) continue;
      PrintStack(profile, sample.stack);
      ++complete;
    }
    CHECK(count == thread.sample_count && thread.failure == NULL);
    CHECK(thread.id == vmp_this_thread_id() || thread.interrupts >= complete / 2);
  }
  CHECK(weight > 250000000 && weight < 600000000);
  vmp_profile_free(profile);
}

int main(void) {
  SmallJit jit = Compile();
  CheckVersion();
  SeedInferenceWithARule(&jit);
  KeepADeadRegionsName();
  ReadAProfile(&jit);
  return 0;
}
