/* A JIT of three functions for x86-64, in C or C++. None keeps a frame pointer, and each begins
 * where the last ends. outer(callback, argument) calls the adaptor, which calls inner, which calls
 * callback(argument). */
#ifndef TESTS_PUBLISH_PROGRAMS_SMALL_JIT_H_
#define TESTS_PUBLISH_PROGRAMS_SMALL_JIT_H_

/* NOLINTBEGIN(modernize-*): this is C. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "vm_profiler/vmp.h"

#define CHECK(condition)                                                           \
  if (!(condition)) {                                                              \
    fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, vmp_last_error()); \
    exit(1);                                                                       \
  }

typedef void (*Callback)(long argument);
typedef void (*Entry)(Callback callback, long argument);

enum { kOuterAt = 0, kAdaptorAt = 24, kInnerAt = 45, kCodeSize = 79 };
enum { kRax = 0, kRbx = 3, kRbp = 6, kRsp = 7 };

static const unsigned char kCode[kCodeSize] = {
    /* outer spoils two registers that its caller may need after a catch. */
    0x53,                         /*  0: push rbx */
    0x55,                         /*  1: push rbp */
    0x50,                         /*  2: push rax */
    0xbb, 0x11, 0x00, 0x00, 0x00, /*  3: mov ebx, 0x11 */
    0xbd, 0x22, 0x00, 0x00, 0x00, /*  8: mov ebp, 0x22 */
    0xe8, 0x06, 0x00, 0x00, 0x00, /* 13: call adaptor */
    0x58, 0x5d, 0x5b, 0xc3,       /* 18: pop rax; pop rbp; pop rbx; ret */
    0xcc, 0xcc,
    /* The adaptor realigns the stack, so its CFA has to be loaded from a slot. */
    0x48, 0x89, 0xe0,             /*  0: mov rax, rsp */
    0x48, 0x83, 0xe4, 0xc0,       /*  3: and rsp, -64 */
    0x50, 0x50,                   /*  7: push rax; push rax */
    0xe8, 0x07, 0x00, 0x00, 0x00, /*  9: call inner */
    0x48, 0x8b, 0x24, 0x24,       /* 14: mov rsp, [rsp] */
    0xc3,                         /* 18: ret */
    0xcc, 0xcc,
    /* inner spins, and then calls back from an inlined function. */
    0x48, 0x83, 0xec, 0x18,       /*  0: sub rsp, 24 */
    0xb9, 0x00, 0x00, 0x01, 0x00, /*  4: mov ecx, 65536 */
    0xff, 0xc9, 0x75, 0xfc,       /*  9: dec ecx; jnz 9 */
    0x48, 0x89, 0xf8,             /* 13: mov rax, rdi */
    0x48, 0x89, 0xf7,             /* 16: mov rdi, rsi */
    0xff, 0xd0,                   /* 19: call rax */
    0x48, 0x83, 0xc4, 0x18,       /* 21: add rsp, 24 */
    0xc3,                         /* 25: ret */
    0xcc, 0xcc, 0xcc, 0xcc, 0xcc, 0xcc, 0xcc, 0xcc};

typedef struct {
  unsigned char* code;
  vmp_region_id outer, adaptor, inner;
} SmallJit;

static inline unsigned char* MapCode(void) {
  void* code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, kCode, sizeof kCode);
  CHECK(mprotect(code, 4096, PROT_READ | PROT_EXEC) == 0);
  return (unsigned char*)code;
}

static inline vmp_rules* AdaptorRules(void) {
  const struct {
    uint32_t offset;
    vmp_location cfa;
  } rows[] = {{0, {VMP_IN_REGISTER, kRsp, 8}},
              {3, {VMP_IN_REGISTER, kRax, 8}},
              {9, {VMP_AT_REGISTER, kRsp, 0}},
              {18, {VMP_IN_REGISTER, kRsp, 8}}};
  vmp_rules_builder* builder = vmp_rules_builder_new();
  for (size_t i = 0; i < sizeof rows / sizeof *rows; ++i) {
    const vmp_rule rule = {.size = sizeof rule,
                           .cfa = rows[i].cfa,
                           .cfa_addend = 8,
                           .return_address = {VMP_AT_CFA, 0, -8}};
    CHECK(vmp_rules_add(builder, rows[i].offset, &rule) == VMP_OK);
  }
  vmp_rules* rules = NULL;
  CHECK(vmp_rules_build(builder, &rules) == VMP_OK);
  vmp_rules_builder_free(builder);
  return rules;
}

/* With no rules, it infers them. */
static inline vmp_region_id AddFunction(vmp_region region, vmp_rules* rules) {
  vmp_region_id id = 0;
  if (rules == NULL) {
    CHECK(vmp_infer_rules((const void*)region.code, region.code_size, region.code, NULL, &rules,
                          NULL) == VMP_OK);
  }
  region.size = sizeof region;
  region.rules = rules;
  CHECK(vmp_add_region(NULL, &region, &id) == VMP_OK);
  vmp_rules_free(rules);
  return id;
}

static inline SmallJit Compile(void) {
  SmallJit jit = {MapCode(), 0, 0, 0};
  const uintptr_t code = (uintptr_t)jit.code;
  const vmp_position outer_lines[] = {{3, 2, 1, 0}, {13, 3, 1, 0}, {18, 4, 1, 0}};
  const vmp_region outer = {.code = code + kOuterAt,
                            .code_size = kAdaptorAt - kOuterAt,
                            .function = {"outer", "app.js", 1},
                            .positions = outer_lines,
                            .position_count = 3};
  const vmp_region adaptor = {.code = code + kAdaptorAt,
                              .code_size = kInnerAt - kAdaptorAt,
                              .function = {"adaptor", NULL, 0},
                              .tier = VMP_STUB};
  const vmp_inlined_call notify = {{"notify", "lib.js", 30}, 13, 1, 0};
  const vmp_position inner_lines[] = {{4, 11, 1, 0}, {9, 12, 1, 0}, {13, 31, 1, 1}, {21, 14, 1, 0}};
  const vmp_region inner = {.code = code + kInnerAt,
                            .code_size = kCodeSize - kInnerAt,
                            .function = {"inner", "app.js", 10},
                            .tier = VMP_OPTIMIZED,
                            .positions = inner_lines,
                            .position_count = 4,
                            .inlined_calls = &notify,
                            .inlined_call_count = 1};
  /* The highest comes first, so that a tool which gives a function too many bytes hides the next.
   */
  jit.inner = AddFunction(inner, NULL);
  jit.adaptor = AddFunction(adaptor, AdaptorRules());
  jit.outer = AddFunction(outer, NULL);
  return jit;
}

/* Moves the code to a new page. The old one stays mapped, so that the address really changes. */
static inline void Move(SmallJit* jit) {
  jit->code = MapCode();
  const uintptr_t code = (uintptr_t)jit->code;
  CHECK(vmp_move_region(NULL, jit->inner, code + kInnerAt) == VMP_OK);
  CHECK(vmp_move_region(NULL, jit->adaptor, code + kAdaptorAt) == VMP_OK);
  CHECK(vmp_move_region(NULL, jit->outer, code + kOuterAt) == VMP_OK);
}

static inline Entry EntryOf(const SmallJit* jit) {
  return (Entry)(uintptr_t)(jit->code + kOuterAt);
}
/* NOLINTEND(modernize-*) */

#endif /* TESTS_PUBLISH_PROGRAMS_SMALL_JIT_H_ */
