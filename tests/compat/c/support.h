/* Helpers that the C programs share. Each program defines _GNU_SOURCE before it includes this. */
#ifndef TESTS_COMPAT_C_SUPPORT_H_
#define TESTS_COMPAT_C_SUPPORT_H_

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vm_profiler/vmp.h>

#define CHECK(condition) Check(condition, #condition, __FILE__, __LINE__)
#define CHECK_OK(call) CHECK((call) == VMP_OK)

static inline void Check(int passed, const char* text, const char* file, int line) {
  if (passed) return;
  fprintf(stderr, "%s:%d: failed: %s (last error: %s)\n", file, line, text, vmp_last_error());
  exit(1);
}

/* Returns zeroed memory that ends at an inaccessible page. A library whose own version of a struct
 * has grown faults if it reads or writes more than the released struct holds. */
static inline void* BeforeGuardPage(size_t size) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  const size_t usable = (size + page - 1) / page * page;
  char* memory =
      mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED && mprotect(memory + usable, page, PROT_NONE) == 0);
  return memory + usable - size;
}

static inline void* GuardedCopy(const void* value, size_t size, size_t end_of_members) {
  char* copy = memcpy(BeforeGuardPage(size), value, size);
  memset(copy + end_of_members, 0xa5, size - end_of_members);
  return copy;
}

#define GUARDED_ARRAY(array) GuardedCopy(array, sizeof(array), sizeof(array))

/* Makes a size-versioned struct before a guard page, from designated initializers. A C initializer
 * need not clear the padding after the last member, so a later release cannot put a member there.
 * The padding is filled with garbage to catch that. */
#define SIZED(type, last_member, ...)                           \
  ((const type*)GuardedCopy(                                    \
      &(type){.size = sizeof(type), __VA_ARGS__}, sizeof(type), \
      offsetof(type, last_member) + sizeof(__typeof__(((type*)0)->last_member))))
#define ALLOCATION_OPTIONS(...) SIZED(vmp_allocation_options, omit_earlier_live_blocks, __VA_ARGS__)
#define INFER_OPTIONS(...) SIZED(vmp_infer_options, supplied, __VA_ARGS__)
#define LAYOUT(...) SIZED(vmp_layout, frame_pointer_register, __VA_ARGS__)
#define MARKER(...) SIZED(vmp_marker, with_stack, __VA_ARGS__)
#define OPTIONS(...) SIZED(vmp_options, read_jit_listings, __VA_ARGS__)
#define REGION(...) SIZED(vmp_region, replaces_interpreted_frame, __VA_ARGS__)
#define RULE(...) SIZED(vmp_rule, return_address_signed, __VA_ARGS__)
#define VERIFY_OPTIONS(...) SIZED(vmp_verify_options, check_walk, __VA_ARGS__)

/* Output from the library, with a NUL after it. */
typedef struct {
  size_t size;
  char bytes[1 << 20];
} Text;

static inline Text* Cleared(Text* text) {
  text->size = 0;
  text->bytes[0] = '\0';
  return text;
}

/* A vmp_sink whose context is a Text. */
static inline int Append(void* context, const char* bytes, size_t size) {
  Text* text = context;
  CHECK(text->size + size < sizeof text->bytes);
  memcpy(text->bytes + text->size, bytes, size);
  text->size += size;
  text->bytes[text->size] = '\0';
  return 0;
}

static inline void ReadFile(const char* path, Text* text) {
  FILE* file = fopen(path, "rb");
  CHECK(file != NULL);
  text->size = fread(text->bytes, 1, sizeof text->bytes - 1, file);
  text->bytes[text->size] = '\0';
  fclose(file);
}

static inline int Contains(const Text* text, const char* part) {
  return strstr(text->bytes, part) != NULL;
}

/* Generated code that calls its argument. It keeps no frame pointer, and clears that register, so
 * a walk cannot get through it by guessing. */
typedef void (*Trampoline)(void (*callee)(void));
static const unsigned char kTrampoline[] = {
    0x55,       /* 0: push rbp */
    0x31, 0xed, /* 1: xor ebp, ebp */
    0xff, 0xd7, /* 3: call rdi */
    0x5d,       /* 5: pop rbp */
    0xc3,       /* 6: ret */
};
enum { kRbx = 3, kRbp = 6, kRsp = 7 };

static inline uintptr_t MapCode(const unsigned char* bytes, size_t size) {
  void* code = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(code != MAP_FAILED);
  memcpy(code, bytes, size);
  CHECK(mprotect(code, size, PROT_READ | PROT_EXEC) == 0);
  return (uintptr_t)code;
}

static inline uintptr_t NewTrampoline(void) { return MapCode(kTrampoline, sizeof kTrampoline); }

/* The rule between the trampoline's push and its pop. */
static inline const vmp_rule* TrampolineBody(void) {
  return RULE(.cfa = {VMP_IN_REGISTER, kRsp, 16}, .return_address = {VMP_AT_CFA, 0, -8},
              .registers[kRbp] = {VMP_AT_CFA, 0, -16});
}

/* The arguments and the results of the vmp_walk that WalkHere makes. */
static struct {
  vmp_code_map* map;
  vmp_thread* thread;
  size_t capacity;
  vmp_frame* frames;
  size_t count;
  const char* why_incomplete;
} walk = {.capacity = 64};

static inline void WalkInHandler(int signal, siginfo_t* info, void* ucontext) {
  (void)signal, (void)info;
  walk.count =
      vmp_walk(walk.map, ucontext, walk.thread, walk.frames, walk.capacity, &walk.why_incomplete);
}

/* Walks from the program's own signal handler, which interrupts the C library's raise. */
static inline void WalkHere(void) {
  const struct sigaction action = {.sa_sigaction = WalkInHandler, .sa_flags = SA_SIGINFO};
  walk.thread = vmp_this_thread();
  walk.frames = BeforeGuardPage(walk.capacity * sizeof(vmp_frame));
  walk.why_incomplete = "not walked";
  CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
}

/* Returns the frame of the last walk that has this address, or NULL. */
static inline const vmp_frame* FrameAt(uintptr_t address) {
  for (size_t i = 0; i < walk.count; ++i) {
    if (walk.frames[i].address == address) return &walk.frames[i];
  }
  return NULL;
}

#endif /* TESTS_COMPAT_C_SUPPORT_H_ */
