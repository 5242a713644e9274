/* Walks with a code map of the program's own. The released header's inline functions write the
 * stack records, so the library must go on reading them in their released layout. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <setjmp.h>
#include <ucontext.h>

#include "tests/compat/c/support.h"

static const char kBytecode[8];
static vmp_region_id bytecode_id;
static vmp_stack* stack;

static void CheckShortArray(void) {
  walk.capacity = 2;
  WalkHere();
  CHECK(walk.count == 2 && walk.why_incomplete && strcmp(walk.why_incomplete, "too deep") == 0);
  CHECK(walk.frames[0].kind == VMP_FRAME_INTERRUPTED && walk.frames[1].kind == VMP_FRAME_CALLER);
  walk.capacity = 64;
}

/* Stands for the interpreter after a deoptimization. */
static void InterpretInPlaceOfCaller(void) {
  vmp_interpreted_frame* frame = BeforeGuardPage(sizeof *frame);
  vmp_push_interpreted_frame(stack, frame, kBytecode, 1);
  vmp_set_position(frame, kBytecode + 5);
  WalkHere();
  vmp_pop_interpreted_frame(stack, frame);
}

static void CheckMixedStack(void) {
  const uintptr_t code = NewTrampoline();
  vmp_rules* rules = NULL;
  vmp_region_id id = 0;
  CHECK_OK(vmp_infer_rules(kTrampoline, sizeof kTrampoline, code, NULL, &rules, NULL));
  CHECK_OK(vmp_add_region(
      walk.map, REGION(.code = code, .code_size = sizeof kTrampoline, .rules = rules), &id));
  vmp_rules_free(rules);

  ((Trampoline)code)(InterpretInPlaceOfCaller);
  const vmp_frame* interpreted = FrameAt((uintptr_t)(kBytecode + 5));
  const vmp_frame* compiled = FrameAt(code + 5);
  CHECK(walk.why_incomplete == NULL && interpreted && compiled && interpreted < compiled);
  CHECK(interpreted->kind == VMP_FRAME_INTERPRETED && interpreted->replaced == 0);
  CHECK(interpreted->region == bytecode_id && interpreted->offset == 5);
  CHECK(compiled->kind == VMP_FRAME_CALLER && compiled->replaced == 1);
  CHECK(compiled->region == id && compiled->offset == 4);

  /* The region is in the program's own map only, so the process's map must not know the code. */
  vmp_code_map* own = walk.map;
  walk.map = NULL;
  CHECK_OK(vmp_refresh_native_code(NULL));
  ((Trampoline)code)(WalkHere);
  CHECK(FrameAt(code + 5) && FrameAt(code + 5)->region == 0);
  walk.map = own;
}

static void CheckGeneratedInterpreter(void) {
  const uintptr_t code = MapCode((const unsigned char[]){0x57,       /* push rdi */
                                                         0xff, 0xd6, /* call rsi */
                                                         0x5f,       /* pop rdi */
                                                         0xc3},
                                 5);
  const vmp_rule* rule =
      RULE(.cfa = {VMP_IN_REGISTER, kRsp, 16}, .return_address = {VMP_AT_CFA, 0, -8},
           .position = {VMP_AT_REGISTER, kRsp, 0}, .position_shift = 1, .bias = 3);
  CHECK_OK(vmp_add_arena(walk.map, code, 5, "interpreter", rule, NULL));
  ((void (*)(uintptr_t, void (*)(void)))code)((uintptr_t)kBytecode << 1, WalkHere);
  const vmp_frame* frame = FrameAt((uintptr_t)(kBytecode + 3));
  CHECK(walk.why_incomplete == NULL && frame && frame->kind == VMP_FRAME_INTERPRETED);
}

static int CountLinks(int link) {
  int count = 0;
  for (size_t i = 0; i < walk.count; ++i) count += walk.frames[i].link == link;
  return count;
}

__attribute__((noinline)) static void CheckExitFrame(void) {
  /* This trampoline is not registered, so only the exit frame leads past it. */
  const Trampoline unknown = (Trampoline)NewTrampoline();
  vmp_exit_frame* frame = BeforeGuardPage(sizeof *frame);
  vmp_push_exit_frame(stack, frame);
  unknown(WalkHere);
  vmp_pop_exit_frame(stack, frame);
  CHECK(walk.why_incomplete != NULL && CountLinks(VMP_LINK_GAP) == 1);
  CHECK(FrameAt((uintptr_t)__builtin_return_address(0)) != NULL);
  CHECK(stack->exit_frames == NULL);
}

static void CheckGuess(void) {
  /* push rbp; mov rbp, rsp; call rdi; pop rbp; ret */
  static const unsigned char kCode[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
  ((Trampoline)MapCode(kCode, sizeof kCode))(WalkHere);
  CHECK(walk.why_incomplete != NULL && CountLinks(VMP_LINK_GUESSED) == 1);
}

static void CheckNotWalkable(void) {
  vmp_begin_not_walkable(stack);
  WalkHere();
  CHECK(walk.count == 1 && walk.why_incomplete != NULL && stack->unwalkable_depth == 1);
  vmp_end_not_walkable(stack);
  WalkHere();
  CHECK(walk.why_incomplete == NULL);
}

static jmp_buf catcher;

__attribute__((noinline)) static void PushRecordsAndJump(void) {
  static vmp_interpreted_frame frame;
  static vmp_exit_frame exit_frame;
  static vmp_label label;
  vmp_push_interpreted_frame(stack, &frame, kBytecode, 0);
  vmp_push_exit_frame(stack, &exit_frame);
  vmp_push_label(stack, &label, "key", 3, "value", 5);
  vmp_begin_not_walkable(stack);
  longjmp(catcher, 1);
}

static void CheckRestore(void) {
  const vmp_stack* saved = GuardedCopy(stack, sizeof *stack, sizeof *stack);
  if (setjmp(catcher) == 0) PushRecordsAndJump();
  vmp_stack_restore(stack, saved);
  CHECK(!stack->interpreted_frames && !stack->exit_frames && !stack->labels);
  WalkHere();
  CHECK(walk.why_incomplete == NULL && FrameAt((uintptr_t)kBytecode) == NULL);
}

static vmp_stack* coroutine_stack;

static void Coroutine(void) {
  vmp_mark_outermost_frame(coroutine_stack);
  WalkHere();
  CHECK(vmp_current_stack(vmp_this_thread()) == coroutine_stack);
  CHECK(coroutine_stack->resumer == stack);
}

__attribute__((noinline)) static void CheckCoroutine(void) {
  static char memory[1 << 17];
  static ucontext_t resumer;
  static ucontext_t coroutine;
  vmp_exit_frame* resumed_from = BeforeGuardPage(sizeof *resumed_from);
  coroutine_stack = BeforeGuardPage(sizeof *coroutine_stack);
  *coroutine_stack = (vmp_stack){.low = (uintptr_t)memory, .bytes = sizeof memory};
  getcontext(&coroutine);
  coroutine.uc_stack = (stack_t){.ss_sp = memory, .ss_size = sizeof memory};
  coroutine.uc_link = &resumer;
  makecontext(&coroutine, Coroutine, 0);
  vmp_begin_resume(vmp_this_thread(), coroutine_stack, resumed_from);
  swapcontext(&resumer, &coroutine);
  vmp_end_resume(vmp_this_thread(), resumed_from);
  CHECK(walk.why_incomplete == NULL && FrameAt((uintptr_t)__builtin_return_address(0)) != NULL);
  CHECK(vmp_current_stack(vmp_this_thread()) == stack && stack->exit_frames == NULL);
}

static void CheckRefreshAfterDlopen(void) {
  void* plugin = dlopen("./plugin.so", RTLD_NOW);
  CHECK(plugin != NULL);
  int (*call_back)(void (*)(void), int) = NULL;
  *(void**)&call_back = dlsym(plugin, "CallBack");
  CHECK_OK(vmp_refresh_native_code(walk.map));
  CHECK(call_back(WalkHere, 1) == 2 && walk.why_incomplete == NULL);
}

int main(void) {
  stack = vmp_current_stack(vmp_this_thread());
  CHECK((uintptr_t)__builtin_dwarf_cfa() - 1 - stack->low < stack->bytes);
  walk.map = vmp_code_map_new();
  CHECK(walk.map != NULL);
  CHECK_OK(vmp_add_region(
      walk.map,
      REGION(.code = (uintptr_t)kBytecode, .code_size = sizeof kBytecode, .tier = VMP_INTERPRETED),
      &bytecode_id));
  CheckShortArray();
  CheckMixedStack();
  CheckGeneratedInterpreter();
  CheckExitFrame();
  CheckGuess();
  CheckNotWalkable();
  CheckRestore();
  CheckCoroutine();
  CheckRefreshAfterDlopen();
  vmp_code_map_free(walk.map);
  return 0;
}
