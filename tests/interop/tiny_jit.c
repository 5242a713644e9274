/* Usage: tiny_jit HOW ROUNDS MILLISECONDS
 * A JIT that knows nothing of the profiler, and keeps no frame pointer. Each round writes one of
 * two functions at the same address, announces it, and runs it for that much CPU time.
 * HOW is silent, frames, late_frames, table_frames, llvm_frames, map, map_at_exit, jitdump,
 * jitdump_at_exit or vtune. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { kCodeSize = 30 };

static int64_t Now(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static volatile int sink;
static void CalledByA(void) { sink = 1; }
static void CalledByB(void) { sink = 2; }

static void Emit(uint8_t* code, uint8_t frame) {
  /* clang-format off */
  const uint8_t bytes[kCodeSize] = {
      0x53, 0x55, 0x48, 0x83, 0xec, frame,  /* push rbx; push rbp; sub rsp, frame */
      0x48, 0x89, 0xfb, 0x48, 0x89, 0xf5,   /* mov rbx, rdi; mov rbp, rsi */
      0x50, 0x50, 0xff, 0xd5, 0x59, 0x59,   /* again: push rax; push rax; call rbp; pop rcx; pop rcx */
      0x48, 0xff, 0xcb, 0x75, 0xf5,         /* dec rbx; jnz again */
      0x48, 0x83, 0xc4, frame, 0x5d, 0x5b, 0xc3};  /* add rsp, frame; pop rbp; pop rbx; ret */
  /* clang-format on */
  memcpy(code, bytes, sizeof bytes);
}

/* Like many a JIT's, these rules leave out the pushes in the body. */
static void Describe(uint8_t* eh_frame, const uint8_t* code, uint8_t frame) {
  /* clang-format off */
  const uint8_t bytes[] = {
      20, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1, 0, 0, 0, 0, 0, 0,
      44, 0, 0, 0, 28, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, kCodeSize, 0, 0, 0, 0, 0, 0, 0,
      0x41, 0x0e, 16, 0x83, 2, 0x41, 0x0e, 24, 0x86, 3, 0x44, 0x0e, (uint8_t)(24 + frame),
      0x55, 0x0e, 24, 0x41, 0x0e, 16, 0x41, 0x0e, 8, 0, 0, 0, 0, 0, 0};
  /* clang-format on */
  memcpy(eh_frame, bytes, sizeof bytes);
  memcpy(eh_frame + 32, (const void*)&code, sizeof code);
}

static void CallLibgcc(const char* name, void* eh_frame, int is_late) {
  void* libgcc = dlopen("libgcc_s.so.1", is_late ? RTLD_NOW : RTLD_NOW | RTLD_GLOBAL);
  ((void (*)(void*))dlsym(is_late ? libgcc : RTLD_DEFAULT, name))(eh_frame);
}

static void RegisterOrNot(const char* how, void* eh_frame, int registers) {
  static void* table[2];
  const int is_late = strcmp(how, "late_frames") == 0;
  table[0] = eh_frame;
  if (strcmp(how, "table_frames") == 0) {
    CallLibgcc(registers ? "__register_frame_table" : "__deregister_frame_info", (void*)table, 0);
  } else if (strcmp(how, "llvm_frames") == 0) {
    CallLibgcc(
        registers ? "__unw_add_dynamic_eh_frame_section" : "__unw_remove_dynamic_eh_frame_section",
        eh_frame, 0);
  } else if (strstr(how, "frames") != NULL) {
    CallLibgcc(registers ? "__register_frame" : "__deregister_frame", eh_frame, is_late);
  }
}

/* Sends a method with the loop on line 7, as the JIT Profiling API's own stub would. */
static void TellVtune(const uint8_t* code, const char* name) {
  const uint32_t lines[] = {12, 6, 23, 7, kCodeSize, 8};
  const uintptr_t method[] = {1000,
                              (uintptr_t)name,
                              (uintptr_t)code,
                              kCodeSize | (uintptr_t)3 << 32,
                              (uintptr_t)lines,
                              0,
                              0,
                              (uintptr_t)"tiny.src"};
  void* collector = dlopen(getenv("INTEL_JIT_PROFILER64"), RTLD_LAZY);
  if (((int (*)(void))dlsym(collector, "Initialize"))() != 1) abort();
  ((int (*)(int, const void*))dlsym(collector, "NotifyEvent"))(13, method);
}

static void Append(FILE* file, const void* bytes, size_t size) {
  if (fwrite(bytes, 1, size, file) != size) abort();
}

static FILE* OpenListing(int is_jitdump) {
  char path[64];
  snprintf(path, sizeof path, is_jitdump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
  FILE* file = fopen(path, "w+");
  if (file == NULL) abort();
  const uint32_t header[10] = {0x4a695444, 1, sizeof header, 62};
  if (is_jitdump) {
    Append(file, header, sizeof header);
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) == MAP_FAILED)
      abort();
  }
  return file;
}

static void AppendToJitdump(FILE* file, const uint8_t* code, const char name[8]) {
  const uint64_t record[] = {(uint64_t)(56 + 8 + kCodeSize) << 32,
                             (uint64_t)Now(CLOCK_MONOTONIC),
                             0,
                             (uintptr_t)code,
                             (uintptr_t)code,
                             kCodeSize,
                             0};
  Append(file, record, sizeof record);
  Append(file, name, 8);
  Append(file, code, kCodeSize);
}

static void List(const char* how, FILE* listing, const uint8_t* code, const char* name) {
  if (strncmp(how, "map", 3) == 0)
    fprintf(listing, "\r\n0X%lX %X %s\r\n", (unsigned long)code, kCodeSize, name);
  if (strncmp(how, "jitdump", 7) == 0) AppendToJitdump(listing, code, name);
  if (strcmp(how, "vtune") == 0) TellVtune(code, name);
  if (strstr(how, "at_exit") == NULL) fflush(NULL);
}

int main(int argc, char** argv) {
  static uint8_t eh_frame[128];
  if (argc != 4) return 2;
  const char* how = argv[1];
  const int is_map = strncmp(how, "map", 3) == 0;
  const int is_jitdump = strncmp(how, "jitdump", 7) == 0;
  FILE* listing = is_map || is_jitdump ? OpenListing(is_jitdump) : NULL;
  uint8_t* code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  for (int round = 0; round < strtol(argv[2], NULL, 10); ++round) {
    const int is_a = round % 2 == 0;
    const char* name = is_a ? "code_a1" : "code_b2";
    Emit(code, is_a ? 24 : 72);
    Describe(eh_frame, code, is_a ? 24 : 72);
    RegisterOrNot(how, eh_frame, 1);
    List(how, listing, code, name);
    /* A busy machine may keep the profiler's thread waiting. */
    if (round == 0) usleep(100000);

    const int64_t end = Now(CLOCK_THREAD_CPUTIME_ID) + strtol(argv[3], NULL, 10) * 1000000;
    while (Now(CLOCK_THREAD_CPUTIME_ID) < end)
      ((void (*)(long, void (*)(void)))code)(200000, is_a ? CalledByA : CalledByB);
    RegisterOrNot(how, eh_frame, 0);
  }
  if (listing != NULL) fclose(listing);
  printf("%d\n", getpid());
  return 0;
}
