#include "vm_profiler/os/threads_windows.h"

#include <process.h>
#include <psapi.h>
#include <tlhelp32.h>

#include <bit>

#include "vm_profiler/base/own_work.h"
#include "vm_profiler/os/mapping.h"

namespace vmp {

ThreadId ThisThreadId() { return ThreadId{GetCurrentThreadId()}; }

namespace internal {
namespace {

HANDLE HandleOf(SystemHandle handle) { return reinterpret_cast<HANDLE>(Raw(handle)); }
SystemHandle Keep(HANDLE handle) { return SystemHandle{reinterpret_cast<uintptr_t>(handle)}; }
HANDLE& HandleIn(auto& bytes) { return *reinterpret_cast<HANDLE*>(bytes.data()); }

DWORD ToMilliseconds(nanoseconds time) {
  return static_cast<DWORD>(std::chrono::ceil<std::chrono::milliseconds>(time).count());
}

ThreadTimes ReadTimes(decltype(GetThreadTimes) read, HANDLE object) {
  FILETIME created;
  FILETIME ended;
  FILETIME kernel{};
  FILETIME user{};
  read(object, &created, &ended, &kernel, &user);
  constexpr nanoseconds kUnit{100};
  return {std::bit_cast<int64_t>(user) * kUnit, std::bit_cast<int64_t>(kernel) * kUnit};
}

// These are looked up as the library loads, since a lookup may wait for the loader's lock. The
// first two came with Windows 10, version 1607.
constinit std::add_pointer_t<HRESULT(HANDLE, wchar_t**)> get_thread_description = nullptr;
constinit std::add_pointer_t<HRESULT(HANDLE, const wchar_t*)> set_thread_description = nullptr;
using QueryThread = LONG(HANDLE, int, void*, ULONG, ULONG*);
constinit QueryThread* query_thread = nullptr;

[[gnu::constructor(101)]] void FindFunctions() {
  const auto find = []<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(
        reinterpret_cast<void (*)()>(GetProcAddress(GetModuleHandleW(L"kernelbase.dll"), name)));
  };
  find(get_thread_description, "GetThreadDescription");
  find(set_thread_description, "SetThreadDescription");
  query_thread = FindInNtdll<QueryThread>("NtQueryInformationThread");
}

// Invariant: hooks are only ever added, each in one store.
struct ExitHook {
  DWORD slot;
  void (*on_exit)(void*);
  const ExitHook* next;
};
constinit std::atomic<const ExitHook*> exit_hooks{nullptr};

// It does nothing as the process ends, when the other threads are gone, and with them perhaps the
// holder of a mutex.
void OnThreadEvent(void* /*module*/, DWORD reason, void* /*reserved*/) {
  if (reason != DLL_THREAD_DETACH) return;
  for (const ExitHook* hook = exit_hooks; hook != nullptr; hook = hook->next) {
    void* const value = TlsGetValue(hook->slot);
    if (value == nullptr) continue;
    TlsSetValue(hook->slot, nullptr);
    hook->on_exit(value);
  }
}

// The loader calls this for a program as well as for a DLL. A fiber-local's callback would run for
// each fiber instead. The section's name puts it before the callbacks that free thread-locals.
[[gnu::used, gnu::section(".CRT$XLAB")]] constinit const PIMAGE_TLS_CALLBACK kOnThreadEvent =
    OnThreadEvent;

}  // namespace

nanoseconds MonotonicTime() { return std::chrono::steady_clock::now().time_since_epoch(); }
nanoseconds ThisThreadCpuTime() { return TimesOf(GetCurrentThread()).total(); }
nanoseconds ThisProcessCpuTime() { return ReadTimes(GetProcessTimes, GetCurrentProcess()).total(); }
ThreadTimes TimesOf(HANDLE thread) { return ReadTimes(GetThreadTimes, thread); }

constinit const nanoseconds ThreadClock::kTick = std::chrono::milliseconds(16);

ThreadClock::ThreadClock(ThreadId thread)
    : clock_(Keep(OpenThread(THREAD_QUERY_INFORMATION, FALSE, static_cast<DWORD>(thread)))) {}

ThreadClock::~ThreadClock() {
  if (HandleOf(clock_) != nullptr) CloseHandle(HandleOf(clock_));
}

nanoseconds ThreadClock::Read() const { return TimesOf(HandleOf(clock_)).total(); }

bool IsThreadAlive(ThreadId thread) {
  const Handle opened(
      OpenThread(THREAD_QUERY_INFORMATION | SYNCHRONIZE, FALSE, static_cast<DWORD>(thread)));
  return opened && GetProcessIdOfThread(opened.get()) == GetCurrentProcessId() &&
         !HasEnded(opened.get());
}

std::string DescriptionOf(HANDLE thread) {
  wchar_t* text = nullptr;
  if (get_thread_description == nullptr || FAILED(get_thread_description(thread, &text))) return {};
  return Narrow(std::unique_ptr<wchar_t, decltype(&LocalFree)>(text, &LocalFree).get());
}

Address TebOf(HANDLE thread) {
  struct {
    LONG exit_status;
    Address teb;
    std::array<uintptr_t, 4> unused;
  } basics{};
  constexpr int kBasicInformation = 0;
  query_thread(thread, kBasicInformation, &basics, sizeof basics, nullptr);
  return basics.teb;
}

std::vector<ThreadId> ListThreadsOf(ProcessId process) {
  std::vector<ThreadId> threads;
  const Handle all = Adopt(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0));
  THREADENTRY32 entry{.dwSize = sizeof entry};
  for (bool has_one = all && Thread32First(all.get(), &entry) != 0; has_one;
       has_one = Thread32Next(all.get(), &entry) != 0) {
    if (ProcessId{entry.th32OwnerProcessID} == process)
      threads.push_back(ThreadId{entry.th32ThreadID});
  }
  return threads;
}

std::string PathOfModule(HANDLE process, HMODULE module) {
  std::wstring path(UNICODE_STRING_MAX_CHARS + 1, L'\0');
  DWORD size = UNICODE_STRING_MAX_CHARS;
  // A process that has only just been created has no list of modules yet.
  if (module != nullptr) {
    size = GetModuleFileNameExW(process, module, path.data(), size);
  } else if (QueryFullProcessImageNameW(process, 0, path.data(), &size) == 0) {
    size = 0;
  }
  return PlainPath({path.data(), size});
}

std::string ThisProgramName() {
  const std::string path = PathOfModule(GetCurrentProcess());
  return path.substr(path.rfind('/') + 1);
}

ProcessId ThisProcessId() { return ProcessId{GetCurrentProcessId()}; }

uint64_t SerialOf(HANDLE thread) {
  FILETIME created{};
  FILETIME unused;
  GetThreadTimes(thread, &created, &unused, &unused, &unused);
  return std::bit_cast<uint64_t>(created);
}

SystemThreadName ThisThreadName() {
  const ScopedLastError keep;
  const hook_support::ScopedOwnWork own_work;
  SystemThreadName name{};
  const std::string description = DescriptionOf(GetCurrentThread());
  (description.empty() ? ThisProgramName() : description).copy(name.data(), name.size() - 1);
  return name;
}

ThreadExitHook::ThreadExitHook(void (*on_exit)(void*)) {
  const DWORD slot = TlsAlloc();
  if (slot == TLS_OUT_OF_INDEXES) return;
  key_ = SystemHandle{slot};
  auto* hook = new ExitHook{slot, on_exit, exit_hooks};
  while (!exit_hooks.compare_exchange_weak(hook->next, hook)) {
  }
}

// NOLINTNEXTLINE(*-member-function-const)
Status ThreadExitHook::SetForThisThread(void* value) {
  if (key_ && TlsSetValue(static_cast<DWORD>(*key_), value) != 0) return {};
  return Error{ErrorCode::kSystem, "cannot watch for the thread's exit: no TLS slot is free"};
}

void* ThreadExitHook::value_of_this_thread() const {
  const ScopedLastError keep;
  return key_ ? TlsGetValue(static_cast<DWORD>(*key_)) : nullptr;
}

Status HelperThread::Start(const char* name, std::function<void()> body) {
  using Body = std::function<void()>;
  auto owned = std::make_unique<Body>(std::move(body));
  const auto run = [](void* given) -> unsigned {
    ++hook_support::own_work_depth;  // All that this thread does is the profiler's work.
    (*std::unique_ptr<Body>(static_cast<Body*>(given)))();
    return 0;
  };
  const std::wstring description = Widen(name);
  thread_ = SystemHandle{_beginthreadex(nullptr, 0, run, owned.get(), 0, nullptr)};
  if (HandleOf(thread_) == nullptr) return SystemError("cannot start a thread");
  [[maybe_unused]] const Body* freed_by_the_thread = owned.release();
  if (set_thread_description != nullptr)
    set_thread_description(HandleOf(thread_), description.c_str());
  return {};
}

void HelperThread::Join() {  // NOLINT(*-member-function-const)
  WaitForSingleObject(Handle(HandleOf(thread_)).get(), INFINITE);
}

void HelperThread::JoinOrDetach(nanoseconds patience) {  // NOLINT(*-member-function-const)
  WaitForSingleObject(Handle(HandleOf(thread_)).get(), ToMilliseconds(patience));
}

Doorbell::Doorbell() {
  HandleIn(system_object_) = CreateEventW(nullptr, FALSE, FALSE, nullptr);
  if (HandleIn(system_object_) == nullptr) throw std::bad_alloc();
}

Doorbell::~Doorbell() { CloseHandle(HandleIn(system_object_)); }

void Doorbell::Ring() {
  if (!rung_.exchange(true)) SetEvent(HandleIn(system_object_));
}

void Doorbell::Wait(nanoseconds timeout) {
  WaitForSingleObject(HandleIn(system_object_), ToMilliseconds(timeout));
  // A ring that found the flag set did not set the event. Reading the flag makes that thread's work
  // visible.
  rung_.exchange(false);
}

}  // namespace internal
}  // namespace vmp
