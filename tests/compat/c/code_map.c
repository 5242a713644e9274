/* Makes unwind rules in every way that the C interface offers, and registers code with them. The C
 * interface cannot read a rule back, so the verifier shows whether each one is right. */
#define _GNU_SOURCE
#include "tests/compat/c/support.h"

static vmp_code_map* map;
static Text text;

static void Nothing(void) {}

static void CallTrampoline(void* code) { ((Trampoline)(uintptr_t)code)(Nothing); }

/* Leaves the verifier's report in `text`. */
static uint64_t WrongStepsWith(const vmp_verify_options* options, uintptr_t code) {
  vmp_report* report = NULL;
  CHECK_OK(vmp_verify(CallTrampoline, (void*)code, options, &report));
  CHECK(vmp_report_steps(report) >= 5);
  CHECK_OK(vmp_write_report(report, Append, Cleared(&text)));
  CHECK(Contains(&text, "exact at "));
  const uint64_t wrong = vmp_report_steps(report) - vmp_report_exact_steps(report);
  vmp_report_free(report);
  return wrong;
}

static uint64_t WrongSteps(uintptr_t code) {
  return WrongStepsWith(VERIFY_OPTIONS(.map = map), code);
}

/* Frees `rules`, because the map must have copied them. */
static vmp_region_id Register(uintptr_t code, size_t size, vmp_rules* rules) {
  vmp_region_id id = 0;
  CHECK_OK(vmp_add_region(
      map, REGION(.code = code, .code_size = size, .function = {"trampoline"}, .rules = rules),
      &id));
  CHECK(id != 0);
  vmp_rules_free(rules);
  return id;
}

static uint64_t WrongStepsOfTrampoline(vmp_rules* rules) {
  const uintptr_t code = NewTrampoline();
  Register(code, sizeof kTrampoline, rules);
  return WrongSteps(code);
}

static const vmp_rule* AtEntry(void) {
  return RULE(.cfa = {VMP_IN_REGISTER, kRsp, 8}, .return_address = {VMP_AT_CFA, 0, -8});
}

/* With a NULL `body`, the table has a gap between the trampoline's push and its pop. */
static vmp_rules* TrampolineRules(const vmp_rule* body) {
  vmp_rules_builder* builder = vmp_rules_builder_new();
  vmp_rules* rules = NULL;
  CHECK_OK(vmp_rules_add(builder, 0, AtEntry()));
  CHECK_OK(vmp_rules_add(builder, 1, body));
  CHECK_OK(vmp_rules_add(builder, 6, AtEntry()));
  CHECK_OK(vmp_rules_build(builder, &rules));
  vmp_rules_builder_free(builder);
  return rules;
}

static void CheckExplicitRules(void) {
  CHECK(WrongStepsOfTrampoline(TrampolineRules(TrampolineBody())) == 0);
  CHECK(WrongStepsOfTrampoline(TrampolineRules(NULL)) > 0);
  CHECK(WrongStepsOfTrampoline(TrampolineRules(AtEntry())) > 0 && Contains(&text, "trampoline+0x"));
}

/* Returns NULL if the layout does not have `count` states. */
static vmp_rules* LayoutRules(const vmp_layout* layout, const uint32_t* offsets, size_t count) {
  vmp_rules_builder* builder = vmp_rules_builder_new();
  vmp_rules* rules = NULL;
  if (vmp_rules_add_layout(builder, layout, offsets, count) == VMP_OK)
    vmp_rules_build(builder, &rules);
  vmp_rules_builder_free(builder);
  return rules;
}

static void CheckLayouts(void) {
  /* A program passes one offset for each state, so the number of states cannot change. */
  static const size_t kStates[] = {[VMP_FRAMELESS_LEAF] = 1,   [VMP_FRAME_POINTER_FUNCTION] = 4,
                                   [VMP_FIXED_SIZE_FRAME] = 3, [VMP_TAIL_CALL_SHUFFLE] = 4,
                                   [VMP_DROPPING_ADAPTOR] = 1, [VMP_ARGUMENTS_ADAPTOR] = 7,
                                   [VMP_ENTRY_FRAME] = 14,     [VMP_EXIT_FRAME] = 7};
  static const uint32_t kOffsets[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
  for (vmp_layout_kind kind = VMP_FRAMELESS_LEAF; kind <= VMP_EXIT_FRAME; ++kind) {
    const vmp_layout* layout = LAYOUT(.kind = kind, .frame_bytes = 8, .caller_sp_register = 8,
                                      .return_address_register = 9, .frame_pointer_register = 10);
    vmp_rules* rules = LayoutRules(layout, kOffsets, kStates[kind]);
    CHECK(rules != NULL && LayoutRules(layout, kOffsets, kStates[kind] + 1) == NULL);
    vmp_rules_free(rules);
  }

  /* sub rsp, 24; call rdi; add rsp, 24; ret */
  static const unsigned char kCode[] = {0x48, 0x83, 0xec, 24, 0xff, 0xd7,
                                        0x48, 0x83, 0xc4, 24, 0xc3};
  static const uint32_t kStarts[] = {0, 4, 10};
  const uintptr_t code = MapCode(kCode, sizeof kCode);
  const vmp_layout* layout = LAYOUT(.kind = VMP_FIXED_SIZE_FRAME, .frame_bytes = 24);
  Register(code, sizeof kCode, LayoutRules(layout, GUARDED_ARRAY(kStarts), 3));
  CHECK(WrongSteps(code) == 0);
}

static void CheckInference(void) {
  const vmp_entry entries[] = {{0, AtEntry()}, {1, TrampolineBody()}};
  vmp_rules* wrong = TrampolineRules(AtEntry());
  vmp_rules* rules = NULL;
  size_t unsure = 1;
  const uintptr_t code = NewTrampoline();
  CHECK_OK(vmp_infer_rules(
      kTrampoline, sizeof kTrampoline, code,
      INFER_OPTIONS(.entries = GUARDED_ARRAY(entries), .entry_count = 2, .supplied = wrong), &rules,
      &unsure));
  vmp_rules_free(wrong);
  Register(code, sizeof kTrampoline, rules);
  CHECK(unsure == 0 && WrongSteps(code) == 0);
}

static void CheckEhFrame(void) {
  /* clang-format off */
  unsigned char section[] = {
      /* A CIE with absolute pointers, in which the CFA is rsp+8 and the return address below it. */
      20, 0, 0, 0,  0, 0, 0, 0,  1, 'z', 'R', 0,  1, 0x78, 16,  1, 0,  0x0c, 7, 8,  0x90, 1,  0, 0,
      /* An FDE, whose start address is filled in below. */
      36, 0, 0, 0,  28, 0, 0, 0,  0, 0, 0, 0, 0, 0, 0, 0,  sizeof kTrampoline, 0, 0, 0, 0, 0, 0, 0,  0,
      /* Its rows for offsets 1 and 6, and padding. */
      0x41, 0x0e, 16, 0x86, 2,  0x45, 0x0e, 8, 0xc6,  0, 0, 0, 0, 0, 0,
      /* The zero length that ends the section. */
      0, 0, 0, 0};
  /* clang-format on */
  const uintptr_t code = NewTrampoline();
  memcpy(section + 32, &code, sizeof code);
  vmp_rules* rules = NULL;
  CHECK_OK(vmp_rules_from_eh_frame(GUARDED_ARRAY(section), sizeof section, (uintptr_t)section, code,
                                   sizeof kTrampoline, &rules));
  Register(code, sizeof kTrampoline, rules);
  CHECK(WrongSteps(code) == 0);

  /* These two act on the process's map, which the verifier uses when it has no options. */
  CHECK_OK(vmp_register_eh_frame(section));
  CHECK(WrongStepsWith(NULL, code) == 0);
  vmp_deregister_eh_frame(section);
  CHECK(WrongStepsWith(NULL, code) > 0);
}

static void CheckMoveAliasAndRemove(void) {
  const uintptr_t first = NewTrampoline();
  const uintptr_t second = NewTrampoline();
  const vmp_region_id id = Register(first, sizeof kTrampoline, TrampolineRules(TrampolineBody()));
  CHECK_OK(vmp_move_region(map, id, second));
  CHECK(WrongSteps(first) > 0 && WrongSteps(second) == 0);
  vmp_region_id alias = 0;
  CHECK_OK(vmp_add_alias(map, first, sizeof kTrampoline, second, &alias));
  CHECK(alias != 0 && alias != id && WrongSteps(first) == 0);
  CHECK_OK(vmp_remove_region(map, id));
  CHECK(WrongSteps(second) > 0);
  CHECK(vmp_remove_region(map, id) == VMP_NOT_FOUND);
  CHECK(vmp_move_region(map, id, second) == VMP_NOT_FOUND);
}

static void CheckLayers(void) {
  const uintptr_t code = NewTrampoline();
  vmp_region_id id = 0;
  CHECK_OK(vmp_add_arena(map, code, sizeof kTrampoline, "arena", TrampolineBody(), &id));
  /* The arena's one rule is wrong at the push and at the ret. */
  CHECK(id != 0 && WrongSteps(code) == 2 && Contains(&text, "arena+0x"));
  Register(code, sizeof kTrampoline, TrampolineRules(NULL));
  CHECK(WrongSteps(code) == 0);

  vmp_rules* wrong = TrampolineRules(AtEntry());
  CHECK_OK(vmp_add_override(
      map, REGION(.code = code, .code_size = sizeof kTrampoline, .rules = wrong), &id));
  vmp_rules_free(wrong);
  CHECK(WrongSteps(code) > 0);
  CHECK_OK(vmp_remove_region(map, id));
  CHECK(WrongSteps(code) == 0);
}

static void Describe(void* context, const vmp_function* function, uint32_t line, vmp_tier tier) {
  char frame[100];
  const int size = snprintf(frame, sizeof frame, "%s %s:%u line %u tier %d;", function->name,
                            function->file, function->line, line, (int)tier);
  Append(context, frame, (size_t)size);
}

static void CheckDescriptions(void) {
  const vmp_inlined_call calls[] = {{{"middle", "b.js", 20}, 11, 1, 0},
                                    {{"inner", "c.js", 30}, 21, 2, 1}};
  const vmp_position positions[] = {{0, 12, 1, 0}, {4, 31, 2, 2}};
  for (vmp_tier tier = VMP_BASELINE; tier <= VMP_JIT; ++tier) {
    vmp_region_id id = 0;
    char expected[200];
    CHECK_OK(vmp_add_region(
        map,
        REGION(.code = 4096, .code_size = 8, .function = {"outer", "a.js", 10}, .tier = tier,
               .positions = GUARDED_ARRAY(positions), .position_count = 2,
               .inlined_calls = GUARDED_ARRAY(calls), .inlined_call_count = 2),
        &id));
    CHECK_OK(vmp_describe(map, id, 3, Describe, Cleared(&text)));
    CHECK_OK(vmp_describe(map, id, 4, Describe, &text));
    snprintf(expected, sizeof expected,
             "outer a.js:10 line 12 tier %d;outer a.js:10 line 11 tier %d;"
             "middle b.js:20 line 21 tier %d;inner c.js:30 line 31 tier %d;",
             tier, tier, tier, tier);
    CHECK(strcmp(text.bytes, expected) == 0);
  }
  CHECK(vmp_describe(map, 123456, 0, Describe, &text) == VMP_NOT_FOUND);
}

/* Objects to the walk whose second frame is the trampoline, which needs the array's stride. */
static const char* ObjectToCallee(void* code, const vmp_frame* frames, size_t count) {
  return count > 1 && frames[1].address == (uintptr_t)code + 5 && frames[1].offset == 4 &&
                 frames[1].kind == VMP_FRAME_CALLER
             ? "the callback objects"
             : NULL;
}

static void CountDown(void* turns) {
  while (*(volatile int*)turns > 0) --*(volatile int*)turns;
}

static void CountDownUnverified(void* turns) { vmp_run_unverified(CountDown, turns); }

static uint64_t StepsToCountDown(void (*function)(void*), uint64_t max_steps) {
  int turns = 100000;
  vmp_report* report = NULL;
  CHECK_OK(vmp_verify(function, &turns, VERIFY_OPTIONS(.max_steps = max_steps), &report));
  const uint64_t steps = vmp_report_steps(report);
  vmp_report_free(report);
  CHECK(turns == 0);
  return steps;
}

static void CheckVerifierOptions(void) {
  const uintptr_t code = NewTrampoline();
  Register(code, sizeof kTrampoline, TrampolineRules(TrampolineBody()));
  CHECK(WrongStepsWith(VERIFY_OPTIONS(.map = map, .frame_pointers = 1), code) > 0);
  CHECK(WrongStepsWith(VERIFY_OPTIONS(.map = map, .check_walk = ObjectToCallee), code) > 0);
  CHECK(Contains(&text, "the callback objects"));
  CHECK(StepsToCountDown(CountDown, 50) == 50);
  CHECK(StepsToCountDown(CountDownUnverified, 20000) < 20000);
}

static void CheckPerfMap(void) {
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  CHECK_OK(vmp_start_perf_map());
  CHECK_OK(
      vmp_add_region(NULL, REGION(.code = 0x1000, .code_size = 8, .function = {"early"}), NULL));
  vmp_stop_perf_map();
  CHECK_OK(
      vmp_add_region(NULL, REGION(.code = 0x2000, .code_size = 8, .function = {"late"}), NULL));
  ReadFile(path, &text);
  unlink(path);
  CHECK(Contains(&text, "1000 8 early") && !Contains(&text, "late"));
}

int main(void) {
  map = vmp_code_map_new();
  CHECK(map != NULL);
  CheckExplicitRules();
  CheckLayouts();
  CheckInference();
  CheckEhFrame();
  CheckMoveAliasAndRemove();
  CheckLayers();
  CheckDescriptions();
  CheckVerifierOptions();
  CheckPerfMap();
  vmp_code_map_free(map);
  return 0;
}
