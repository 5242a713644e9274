#include <sys/auxv.h>
#include <ucontext.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>

#include "vm_profiler/context.h"
#include "vm_profiler/platform/loader.h"
#include "vm_profiler/platform/mapping.h"
#include "vm_profiler/platform/signal_return.h"

namespace vmp {
namespace {

// mov x8, #SYS_rt_sigreturn; svc #0
constexpr std::array<uint8_t, 8> kTrampoline = {0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4};

std::optional<Address> FindInVdso() {
  std::optional<Address> found;
  internal::ForEachLoadedImage([&found](const internal::LoadedImage& image) {
    if (!image.path_to_open.empty()) return;
    if (const void* match = memmem(image.code.start.As<void>(), image.code.size, kTrampoline.data(),
                                   kTrampoline.size()))
      found = Address::Of(match);
  });
  return found;
}

// An emulator with no vDSO gives it a page of its own.
std::optional<Address> FindOnItsOwnPage() {
  const std::unique_ptr<FILE, int (*)(FILE*)> maps(std::fopen("/proc/self/maps", "re"),
                                                   std::fclose);
  for (std::array<char, 8192> line;
       maps && std::fgets(line.data(), line.size(), maps.get()) != nullptr;) {
    const Address start(std::strtoull(line.data(), nullptr, 16));
    std::array<uint8_t, kTrampoline.size()> first_bytes{};
    if (std::strstr(line.data(), " r-xp ") != nullptr &&
        internal::TryCopyMemory(start, first_bytes) && first_bytes == kTrampoline)
      return start;
  }
  return std::nullopt;
}

// The stack pointer is at a siginfo_t, which the ucontext_t follows.
UnwindRule SignalFrameRule() {
  const auto saved = [](size_t offset) {
    return static_cast<int32_t>(sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext) + offset);
  };
  UnwindRule rule{.cfa = Cfa::LoadedFrom(Register::kSp, saved(offsetof(mcontext_t, sp))),
                  .return_address = Location::At(Register::kSp, saved(offsetof(mcontext_t, pc))),
                  .signal_frame = true};
  for (size_t i = 0; i < Raw(Register::kSp); ++i)
    rule.registers[i] =
        Location::At(Register::kSp, saved(offsetof(mcontext_t, regs) + i * kWordSize));
  return rule;
}

}  // namespace

Context ContextFromSignal(const void* ucontext) {
  const auto& saved = *static_cast<const ucontext_t*>(ucontext);
  Context context{.ucontext = const_cast<void*>(ucontext)};
  context.registers.set_pc(Address(saved.uc_mcontext.pc));
  context.registers.Set(Register::kSp, Address(saved.uc_mcontext.sp));
  for (size_t i = 0; i < Raw(Register::kSp); ++i)
    context.registers.Set(static_cast<Register>(i), Address(saved.uc_mcontext.regs[i]));
  if ((saved.uc_stack.ss_flags & SS_DISABLE) == 0) {
    context.signal_stack = {Address::Of(saved.uc_stack.ss_sp), saved.uc_stack.ss_size};
  }
  return context;
}

// The kernel's has no unwind data, or in old versions data that leaves out most registers.
std::optional<Region> internal::FindSignalTrampoline() {
  const std::optional<Address> start =
      getauxval(AT_SYSINFO_EHDR) != 0 ? FindInVdso() : FindOnItsOwnPage();
  if (!start) return std::nullopt;
  // A handler's caller is looked up one byte before the address that it returns to.
  return Region{.range = {*start - 1, 1 + kTrampoline.size()},
                .function = {"signal trampoline"},
                .tier = Tier::kStub,
                .rules = UnwindTableBuilder().Add({}, SignalFrameRule()).Build().value()};
}

}  // namespace vmp
