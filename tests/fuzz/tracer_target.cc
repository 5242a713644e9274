#include "tests/fuzz/tracer_target.h"

#include "tests/fuzz/input.h"
#include "vm_profiler/trace/traced_walks.h"

namespace vmp::fuzz {
namespace {

constexpr size_t kCodeSize = 32;
constexpr Address kStack(0x7000'0000);

// The process has one page, which begins with the code.
struct OnePage final : internal::MemoryReader {
  bool Read(Address from, std::span<uint8_t> to) const override {
    const size_t offset = from - kCode.start;
    if (offset > page.size() || to.size() > page.size() - offset) return false;
    std::ranges::copy(std::span(page).subspan(offset, to.size()), to.begin());
    return true;
  }

  std::array<uint8_t, internal::kSmallestPageSize> page{};
};

}  // namespace

// One tracer serves every input, as it would a process that keeps replacing its code.
bool TraceCode(Bytes bytes) {
  using internal::Tracer;
  static OnePage process;
  static const Tracer::Owner tracer = Tracer::Create(process, Tracer::Samples::kLive);
  static const CodeMap map;
  Input input(bytes);
  process.page.fill(0);
  std::ranges::copy(input.TakeBytes(kCodeSize), process.page.begin());
  tracer->code().Expire();

  StackCopy copy{.start = kStack};
  copy.registers.set_pc(kCode.start + input.Take() % kCodeSize);
  copy.registers.Set(cpu::kStackPointer, kStack);
  copy.registers.Set(cpu::kFramePointer, kStack + input.Take());
  copy.bytes = input.TakeBytes(bytes.size());
  std::array<Frame, 16> frames;
  const CodeMap::Reader code(map);
  const WalkResult walk = WalkCopyTracing(code, tracer.get(), copy, frames);
  Require(walk.frame_count > 0 && !walk.complete);
  for (size_t i = 1; i < walk.frame_count; ++i) {
    if (frames[i - 1].provenance == Provenance::kInferred)
      Require(tracer->IsReturnAddress(frames[i].address));
  }
  (void)tracer->FindEntry(frames[0].address, frames[1].address);
  return frames[0].provenance == Provenance::kInferred;
}

// push rbx; test edi, edi; jz +2; call rax; pop rbx; ret. It has called itself.
std::string TracerSeed() {
  std::string seed = "\x53\x85\xff\x74\x02\xff\xd0\x5b\xc3";
  seed.resize(kCodeSize, '\xcc');
  const std::array<uint64_t, 4> stack = {0, kCode.start.value() + 7, 0, 0};
  return seed.append(1, 1).append(1, 0).append(reinterpret_cast<const char*>(stack.data()),
                                               sizeof stack);
}

}  // namespace vmp::fuzz
