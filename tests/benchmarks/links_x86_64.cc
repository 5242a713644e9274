#include <sys/mman.h>

#include <algorithm>

#include "codemap/layouts.h"
#include "tests/benchmarks/links.h"

asm(R"(
.pushsection .text
.intel_syntax noprefix
.macro link_body
  add rdi, 8
  call [rdi - 8]
.endm

.p2align 5
kNativeLinks:
.rept 25000
.irp size, 0, 16, 32, 48
  .p2align 5
  .cfi_startproc
  push rbx
  .cfi_def_cfa_offset 16
  .cfi_offset rbx, -16
  sub rsp, \size
  .cfi_def_cfa_offset 16 + \size
  link_body
  add rsp, \size
  .cfi_def_cfa_offset 16
  pop rbx
  .cfi_def_cfa_offset 8
  ret
  .cfi_endproc
.endr
.endr

.p2align 5
kFramePointerLinks:
.rept 64
  .p2align 5
  push rbp
  mov rbp, rsp
  link_body
  pop rbp
  ret
.endr
.att_syntax
.popsection)");
extern "C" const uint8_t kNativeLinks, kFramePointerLinks;

namespace vmp::bench {
namespace {

constexpr size_t kStride = 32;

std::vector<Link> LinksFrom(Address first, size_t count) {
  std::vector<Link> links(count);
  for (size_t i = 0; i < count; ++i) links[i] = {(first + i * kStride).As<void(const Link*)>()};
  return links;
}

}  // namespace

std::vector<Link> NativeLinks() { return LinksFrom(Address::Of(&kNativeLinks), kLinkCount); }

std::vector<Link> FramePointerLinks() { return LinksFrom(Address::Of(&kFramePointerLinks), 64); }

std::vector<Link> GeneratedLinks(CodeMap& map) {
  const auto at = [](uint32_t offset) { return CodeOffset{offset}; };
  const std::array<UnwindTable, 2> rules = {
      UnwindTableBuilder()
          .Add(layouts::FramePointerFunction(), {at(0), at(1), at(4), at(12)})
          .Build()
          .value(),
      UnwindTableBuilder()
          .Add(layouts::FixedSizeFrame(24), {at(0), at(4), at(15)})
          .Build()
          .value()};
  // sub rsp, 24; the link's body; add rsp, 24; ret
  static constexpr std::array<uint8_t, kStride> kFixedSize = {0x48, 0x83, 0xec, 0x18, 0x48, 0x83,
                                                              0xc7, 0x08, 0xff, 0x57, 0xf8, 0x48,
                                                              0x83, 0xc4, 0x18, 0xc3};
  const std::array code = {&kFramePointerLinks, kFixedSize.data()};

  const Address first = Address::Of(mmap(nullptr, kLinkCount * kStride, PROT_WRITE | PROT_EXEC,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  for (size_t i = 0; i < kLinkCount; ++i) {
    const Address start = first + i * kStride;
    std::copy_n(code[i % 2], kStride, start.As<uint8_t>());
    map.Add({{start, kStride}, {"generated"}, Tier::kOptimized, rules[i % 2]}).value();
  }
  return LinksFrom(first, kLinkCount);
}

}  // namespace vmp::bench
