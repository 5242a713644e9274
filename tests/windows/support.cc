#include "tests/windows/support.h"

#include <algorithm>

namespace vmp::test {
namespace {

[[gnu::always_inline]] inline int CountDown() {
  // clang-format off
  for (int i = kTurnsBetweenReadings; i > 0; --i) { asm volatile("nop"); } return __LINE__;
  // clang-format on
}

}  // namespace

Address InstallCode(std::span<const uint8_t> code) {
  void* page = VirtualAlloc(nullptr, 65536, MEM_RESERVE | MEM_COMMIT, PAGE_EXECUTE_READWRITE);
  std::ranges::copy(code, static_cast<uint8_t*>(page));
  return Address::Of(page);
}

Address InstallCodeThatCannotBeUnwound() {
  constexpr auto kCode = std::to_array<uint8_t>({
      0x48, 0xf7, 0x14, 0x24,        // not qword [rsp]
      0x55,                          // push rbp
      0xbd, 0x40, 0x41, 0x41, 0x41,  // mov ebp, 0x41414140
      0x48, 0x83, 0xec, 0x20,        // sub rsp, 32
      0xff, 0xd1,                    // call rcx
      0x48, 0x83, 0xc4, 0x20,        // add rsp, 32
      0x5d,                          // pop rbp
      0x59,                          // pop rcx
      0x48, 0xf7, 0xd1,              // not rcx
      0xff, 0xe1,                    // jmp rcx
  });
  return InstallCode(kCode);
}

[[gnu::noinline]] int SpinInlined(int64_t milliseconds) {
  const auto until = ThreadCpuTime() + std::chrono::milliseconds(milliseconds);
  int line = 0;
  while (ThreadCpuTime() < until) line = CountDown();
  return line;
}

void RunOnFiber(const std::function<void()>& work) {
  struct Job {
    const std::function<void()>& work;
    void* caller;
  } job{work, ConvertThreadToFiber(nullptr)};
  const auto run = [](void* given) {
    const Job& job = *static_cast<Job*>(given);
    job.work();
    SwitchToFiber(job.caller);
  };
  void* fiber = CreateFiber(0, run, &job);
  SwitchToFiber(fiber);
  DeleteFiber(fiber);
  ConvertFiberToThread();
}

}  // namespace vmp::test
