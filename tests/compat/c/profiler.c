/* Records time, events and allocations, and reads the results back from the exported profiles. */
#define _GNU_SOURCE
#include <poll.h>
#include <time.h>

#include "tests/compat/c/support.h"

static Text text;

static int64_t Now(clockid_t clock) {
  struct timespec now;
  CHECK(clock_gettime(clock, &now) == 0);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Uses 60 ms of CPU time, which is several ticks of any kernel, in a script function of this name.
 */
static void RunScript(const char* name) {
  const char* bytecode = BeforeGuardPage(1);
  CHECK_OK(vmp_add_region(NULL,
                          REGION(.code = (uintptr_t)bytecode, .code_size = 1,
                                 .function = {name, "app.js", 1}, .tier = VMP_INTERPRETED),
                          NULL));
  vmp_stack* stack = vmp_current_stack(vmp_this_thread());
  vmp_interpreted_frame frame;
  vmp_push_interpreted_frame(stack, &frame, bytecode, 0);
  const int64_t end = Now(CLOCK_THREAD_CPUTIME_ID) + 60000000;
  while (Now(CLOCK_THREAD_CPUTIME_ID) < end) {
    for (volatile int turn = 0; turn < 100000; ++turn) continue;
  }
  vmp_pop_interpreted_frame(stack, &frame);
}

static const Text* Exported(const vmp_profile* profile, const char* extension) {
  CHECK_OK(vmp_export(profile, extension, Append, Cleared(&text)));
  return &text;
}

static const Text* StopAndFold(void) {
  vmp_profile* profile = NULL;
  CHECK_OK(vmp_stop(&profile));
  Exported(profile, ".folded");
  vmp_profile_free(profile);
  return &text;
}

static void CheckWhatIsSampled(void) {
  CHECK(vmp_pause() == VMP_WRONG_STATE && vmp_last_error()[0] != '\0');
  CHECK_OK(vmp_start(OPTIONS(.clock = VMP_CLOCK_CPU_TIMER, .hz = 500)));
  CHECK(vmp_start(NULL) == VMP_WRONG_STATE);
  RunScript("before_snapshot");
  vmp_profile* snapshot = NULL;
  CHECK_OK(vmp_take_snapshot(&snapshot));
  CHECK(Contains(Exported(snapshot, ".folded"), "before_snapshot [interpreted]"));
  vmp_profile_free(snapshot);

  CHECK_OK(vmp_pause());
  RunScript("while_paused");
  CHECK_OK(vmp_resume());
  RunScript("after_resume");
  CHECK_OK(vmp_set_thread_sampled(vmp_this_thread_id(), 0));
  RunScript("while_off");
  CHECK_OK(vmp_set_thread_sampled(vmp_this_thread_id(), 1));
  RunScript("on_again");
  vmp_unregister_this_thread();
  RunScript("while_unregistered");
  StopAndFold();
  CHECK(Contains(&text, "after_resume") && Contains(&text, "on_again"));
  CHECK(!Contains(&text, "before_snapshot") && !Contains(&text, "while_"));
  CHECK_OK(vmp_register_this_thread("mutator"));
}

static void CheckWallClock(void) {
  CHECK_OK(vmp_start(OPTIONS(.clock = VMP_CLOCK_WALL, .signal = SIGUSR2)));
  struct sigaction action;
  CHECK(sigaction(SIGUSR2, NULL, &action) == 0 && action.sa_handler != SIG_DFL);
  const uint64_t token = vmp_block_interrupts();
  CHECK(poll(NULL, 0, 30) == 0);
  vmp_unblock_interrupts(token);
  CHECK(poll(NULL, 0, 10000) == -1);
  CHECK_OK(vmp_stop(NULL));
}

static void CheckDepthLimit(void) {
  CHECK_OK(vmp_start(OPTIONS(.max_depth = 2, .buffer_bytes = 1 << 16)));
  RunScript("deep");
  CHECK(Contains(StopAndFold(), "[too deep]"));
}

static int Refuse(void* context, const char* bytes, size_t size) {
  (void)context, (void)bytes, (void)size;
  return 1;
}

static void CheckOutputs(const vmp_profile* profile) {
  CHECK(Contains(Exported(profile, ".html"), "<html"));
  CHECK(Contains(Exported(profile, ".cpuprofile"), "\"callFrame\""));
  CHECK(memcmp(Exported(profile, ".json.gz")->bytes, "\x1f\x8b", 2) == 0);
  CHECK(memcmp(Exported(profile, ".pb.gz")->bytes, "\x1f\x8b", 2) == 0);
  CHECK(vmp_export(profile, ".unknown", Append, &text) == VMP_INVALID_ARGUMENT);
  CHECK(vmp_export(profile, ".folded", Refuse, NULL) == VMP_SYSTEM_ERROR);
  CHECK_OK(vmp_summarize(profile, Append, Cleared(&text)));
  CHECK(Contains(&text, "labelled"));
  CHECK(vmp_check_profile_path("saved.unknown") == VMP_INVALID_ARGUMENT);
  CHECK_OK(vmp_check_profile_path("saved.folded"));
  CHECK_OK(vmp_save_profile(profile, "saved.folded"));
  ReadFile("saved.folded", &text);
  CHECK(Contains(&text, "labelled [interpreted]"));
}

static void CheckEventsAndNames(void) {
  CHECK_OK(vmp_start(OPTIONS(.leave_native_code_unnamed = 1)));
  CHECK_OK(vmp_set_script_source("app.js", "the script's text, and more", 17));
  const int64_t start = vmp_now_ns();
  vmp_stack* stack = vmp_current_stack(vmp_this_thread());
  vmp_label* label = BeforeGuardPage(sizeof *label);
  vmp_push_label(stack, label, "tenant", 6, "blue", 4);
  RunScript("labelled");
  vmp_pop_label(stack, label);
  RunScript("outside");
  CHECK(vmp_now_ns() - start >= 100000000);
  CHECK_OK(vmp_add_marker(
      MARKER(.name = "Collect", .detail = "young space", .start_ns = start, .with_stack = 1)));
  CHECK_OK(vmp_set_counter("heap size", 987654321, VMP_BYTES));
  CHECK_OK(vmp_set_counter("open files", 3, VMP_NUMBER));

  vmp_profile* unnamed = NULL;
  vmp_profile* named = NULL;
  vmp_profile* cut = NULL;
  CHECK_OK(vmp_stop(&unnamed));
  CHECK(!Contains(Exported(unnamed, ".folded"), ";main;"));
  CHECK_OK(vmp_name_native_code(unnamed, &named));
  vmp_profile_free(unnamed);
  CHECK(Contains(Exported(named, ".folded"), ";main;") && Contains(&text, "outside"));
  CHECK_OK(vmp_cut_to_label(named, "tenant", "blue", &cut));
  CHECK(Contains(Exported(cut, ".folded"), "labelled") && !Contains(&text, "outside"));
  vmp_profile_free(cut);

  Exported(named, ".json");
  CHECK(Contains(&text, "mutator") && Contains(&text, "Collect") && Contains(&text, "young space"));
  CHECK(Contains(&text, "heap size") && Contains(&text, "987654321"));
  CHECK(Contains(&text, "open files"));
  CHECK(Contains(&text, "the script's text") && !Contains(&text, "and more"));
  CheckOutputs(named);
  vmp_profile_free(named);
}

/* Adds up the last column of the folded output. */
static long Total(vmp_profile* profile, vmp_metric metric) {
  CHECK_OK(vmp_set_metric(profile, metric));
  Exported(profile, ".folded");
  long total = 0;
  for (char* line = strtok(text.bytes, "\n"); line != NULL; line = strtok(NULL, "\n"))
    total += strtol(strrchr(line, ' '), NULL, 10);
  return total;
}

static void CheckAllocations(void) {
  static char heap[6][128];
  CHECK(vmp_start_allocation_sampling(ALLOCATION_OPTIONS(.skip_native = 1)) == VMP_WRONG_STATE);
  CHECK_OK(vmp_start(OPTIONS(.clock = VMP_CLOCK_NONE)));
  CHECK_OK(vmp_start_allocation_sampling(
      ALLOCATION_OPTIONS(.interval = 1, .seed = 7, .skip_native = 1)));
  /* The sizes are powers of two, so each total says exactly which objects it counts. */
  vmp_report_allocation(heap[0], 8, "Kept");
  vmp_report_allocation(heap[1], 16, "Freed");
  vmp_report_allocation(heap[2], 32, "Swept");
  vmp_report_allocation(heap[3], 64, "Moved");
  vmp_report_object_freed(heap[1]);
  vmp_report_move(heap[3], heap[4]);
  vmp_report_range_freed(heap[2], 2 * sizeof heap[0]);
  CHECK_OK(vmp_stop_allocation_sampling());
  vmp_report_allocation(heap[5], 128, "Late");

  vmp_profile* profile = NULL;
  CHECK_OK(vmp_stop(&profile));
  CHECK(Total(profile, VMP_ALLOCATED_BYTES) == 8 + 16 + 32 + 64);
  CHECK(Total(profile, VMP_LIVE_BYTES) == 8 + 64);
  CHECK(Total(profile, VMP_TIME) == 0);
  vmp_profile_free(profile);
}

int main(void) {
  CHECK(strverscmp(vmp_version(), VMP_VERSION) >= 0);
  CHECK(vmp_this_thread_id() == gettid());
  CHECK_OK(vmp_register_this_thread(NULL));
  CheckWhatIsSampled();
  CheckWallClock();
  CheckDepthLimit();
  CheckEventsAndNames();
  CheckAllocations();
  return 0;
}
