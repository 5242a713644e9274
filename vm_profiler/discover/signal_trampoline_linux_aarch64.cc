#include <ucontext.h>

#include <algorithm>
#include <csignal>

#include "vm_profiler/discover/signal_trampoline.h"

namespace vmp::internal {
namespace {

// mov x8, #SYS_rt_sigreturn; svc #0
constexpr std::array<uint8_t, 8> kTrampoline = {0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4};

// An emulator with no vDSO gives the trampoline a page of its own.
std::optional<Address> FindOnItsOwnPage(const Target& target) {
  std::optional<Address> found;
  target.ForEachMapping([&](const MappedRange& mapped) {
    std::array<uint8_t, kTrampoline.size()> first_bytes{};
    if (mapped.is_executable && target.Read(mapped.range.start, first_bytes) &&
        first_bytes == kTrampoline)
      found = mapped.range.start;
    return !found;
  });
  return found;
}

std::optional<Address> FindStart(Target& target, std::span<const LoadedImage> images) {
  for (const LoadedImage& image : images) {
    const bool is_vdso = image.path_to_open.empty();
    if (!is_vdso) continue;
    const std::vector<uint8_t> code = target.CopyFromImage(image, image.code);
    const auto match = std::ranges::search(code, kTrampoline);
    if (match.empty()) return std::nullopt;
    return image.code.start + (match.begin() - code.begin());
  }
  return FindOnItsOwnPage(target);
}

// The stack pointer is at a siginfo_t, which the ucontext_t follows.
UnwindRule SignalFrameRule() {
  const auto saved = [](size_t offset) {
    return static_cast<int32_t>(sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext) + offset);
  };
  UnwindRule rule{.cfa = Cfa::LoadedFrom(Register::kSp, saved(offsetof(mcontext_t, sp))),
                  .return_address = Location::At(Register::kSp, saved(offsetof(mcontext_t, pc))),
                  .signal_frame = true,
                  .provenance = Provenance::kInferred};
  for (size_t i = 0; i < Raw(Register::kSp); ++i)
    rule.registers[i] =
        Location::At(Register::kSp, saved(offsetof(mcontext_t, regs) + i * kWordSize));
  return rule;
}

}  // namespace

// The kernel's trampoline has no unwind data, or in old versions data that leaves out most
// registers.
std::optional<Region> FindSignalTrampoline(Target& target, std::span<const LoadedImage> images) {
  const std::optional<Address> start = FindStart(target, images);
  if (!start) return std::nullopt;
  // A handler's caller is looked up one byte before the address that it returns to.
  return Region{.range = {*start - 1, 1 + kTrampoline.size()},
                .function = {"signal trampoline"},
                .tier = Tier::kStub,
                .rules = UnwindTableBuilder().Add({}, SignalFrameRule()).Build().value()};
}

}  // namespace vmp::internal
