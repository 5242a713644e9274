// Programs that the profiler must not harm, and subjects for `vmp record`. The first argument names
// one. Each prints what the test is to check.
// The system's header has to come before DbgHelp's.
// clang-format off
#include "tests/windows/support.h"
#include <dbghelp.h>
#include <shellapi.h>
// clang-format on

#include <algorithm>
#include <cstdio>
#include <map>
#include <thread>

#include "vm_profiler/backtrace.h"
#include "vm_profiler/os/threads_windows.h"

namespace vmp::test {
namespace {

using Callback = void (*)();

void StartSampling() {
  RegisterThisThread().OrAbort();
  StartProfiling({.clock = Clock::kWall, .hz = 10'000}).OrAbort();
}

void PrintTallyOf(const std::string& name) {
  const Profile profile = StopProfiling().value();
  const Tally all = TallyOf(profile, {name});
  std::printf("%lld samples, %lld past a gap, %lld complete\n", all.samples,
              TallyOf(profile, {";main;", ";[gap];", name}).samples, all.complete);
}

bool WriteDump(EXCEPTION_POINTERS* exception) {
  const internal::Handle file = internal::Adopt(CreateFileW(
      L"crash.dmp", GENERIC_READ | GENERIC_WRITE, 0, nullptr, CREATE_ALWAYS, 0, nullptr));
  MINIDUMP_EXCEPTION_INFORMATION cause{GetCurrentThreadId(), exception, FALSE};
  return MiniDumpWriteDump(GetCurrentProcess(), GetCurrentProcessId(), file.get(), MiniDumpNormal,
                           &cause, nullptr, nullptr) != 0;
}

int exceptions_seen = 0;

// A host with handlers of its own runs code that has no unwind data, and then really crashes.
void CrashAfterDriverCode() {
  AddVectoredExceptionHandler(1, [](EXCEPTION_POINTERS*) -> LONG {
    ++exceptions_seen;
    return EXCEPTION_CONTINUE_SEARCH;
  });
  SetUnhandledExceptionFilter([](EXCEPTION_POINTERS* exception) -> LONG {
    std::printf("crash handler: %lx after %d exceptions, dump %s\n",
                exception->ExceptionRecord->ExceptionCode, exceptions_seen,
                WriteDump(exception) ? "written" : "failed");
    (void)std::fflush(stdout);
    WriteBacktrace(1, exception->ContextRecord);
    ExitProcess(42);
  });
  StartSampling();
  {
    const ScopedExitFrame exit_frame(ThisThreadStacks().current());
    InstallCodeThatCannotBeUnwound().As<void(Callback)>()([] { SpinA(300); });
  }
  PrintTallyOf(";SpinA;");
  StartSampling();
  static const Address page = InstallCode({});
  Forbid({page, 1});
  Recurse(3, [] { *page.As<volatile int>() = 0; });
}

// As a garbage collector does: each store faults, and a handler opens the page.
void HandleOwnFaults() {
  static const Address page = InstallCode({});
  AddVectoredExceptionHandler(1, [](EXCEPTION_POINTERS*) -> LONG {
    DWORD before = 0;
    VirtualProtect(page.As<void>(), 1, PAGE_READWRITE, &before);
    ++exceptions_seen;
    return EXCEPTION_CONTINUE_EXECUTION;
  });
  StartSampling();
  for (int i = 0; i < 20'000; ++i) {
    Forbid({page, 1});
    SetLastError(static_cast<DWORD>(i));
    *page.As<volatile int>() = *page.As<volatile int>() + 1;
    if (GetLastError() != static_cast<DWORD>(i)) std::abort();
  }
  StopProfiling().value();
  std::printf("%d faults, %d stores\n", exceptions_seen, *page.As<volatile int>());
}

// As a writer of crash dumps does, this stops every other thread, the sampler included.
void StopTheWorld() {
  StartSampling();
  std::vector<internal::Handle> others;
  for (const ThreadId id : internal::ListThreadsOf(internal::ThisProcessId())) {
    if (id != ThisThreadId())
      others.emplace_back(OpenThread(THREAD_ALL_ACCESS, FALSE, static_cast<DWORD>(id)));
  }
  for (int i = 0; i < 200; ++i) {
    for (const internal::Handle& thread : others) {
      CONTEXT context{.ContextFlags = CONTEXT_CONTROL};
      SuspendThread(thread.get());
      GetThreadContext(thread.get(), &context);
    }
    for (const internal::Handle& thread : others) ResumeThread(thread.get());
    if (i == 100) std::ranges::reverse(others);
  }
  std::printf("stopped %zu threads\n", others.size());
}

void ExitWhileSampled() {
  StartSampling();
  std::thread([] {
    RegisterThisThread().OrAbort();
    SpinB(10'000);
  }).detach();
  Sleep(20);
  ExitProcess(7);
}

// Makes the file "ready" once it is running, and ends once there is a file "done".
void SpinUntilDone() {
  internal::Adopt(CreateFileW(L"ready", GENERIC_WRITE, 0, nullptr, CREATE_ALWAYS, 0, nullptr));
  while (GetFileAttributesW(L"done") == INVALID_FILE_ATTRIBUTES) SpinA(20);
}

// For each argument, "sleep", "fiber" or a plugin's function, it does that for a third of a second.
void Work(std::span<wchar_t* const> steps) {
  for (const std::wstring step : steps) {
    if (step == L"sleep") Sleep(330);
    if (step == L"fiber") RunOnFiber([] { SpinB(330); });
    if (!step.starts_with(L"Work")) continue;
    HMODULE plugin = LoadLibraryW(step == L"WorkA" ? L"plugin_a.dll" : L"plugin_b.dll");
    auto* work = reinterpret_cast<long (*)(long)>(
        reinterpret_cast<void (*)()>(GetProcAddress(plugin, internal::Narrow(step).c_str())));
    RepeatFor(330, [work] { work(50'000'000); });
    FreeLibrary(plugin);
  }
}

}  // namespace
}  // namespace vmp::test

int main() try {
  using namespace vmp::test;
  int count = 0;
  wchar_t** const all = CommandLineToArgvW(GetCommandLineW(), &count);
  const std::span rest(all + 2, static_cast<size_t>(count - 2));
  const std::map<std::wstring, std::function<void()>> programs = {
      {L"crash", CrashAfterDriverCode},
      {L"faults", HandleOwnFaults},
      {L"stop_the_world", StopTheWorld},
      {L"exit", ExitWhileSampled},
      {L"spin", SpinUntilDone},
      {L"work", [rest] { Work(rest); }},
      {L"echo", [rest] {
         for (const wchar_t* argument : rest)
           std::printf("<%s>", vmp::internal::Narrow(argument).c_str());
         std::exit(3);
       }}};
  programs.at(all[1])();
  return 0;
} catch (const std::exception&) {
  return 1;
}
