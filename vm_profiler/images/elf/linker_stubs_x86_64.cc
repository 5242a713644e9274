#include <algorithm>
#include <array>

#include "codemap/layouts.h"
#include "vm_profiler/images/elf/linker_stubs.h"

namespace vmp::internal {
namespace {

// The few instructions that such sections are made of.
struct StubInstruction {
  std::string_view opcode;
  size_t size;
  int32_t words_pushed = 0;
  bool leaves = false;
};

using namespace std::string_view_literals;
constexpr std::array kInstructions = {
    StubInstruction{"\xff\x25", 6, 0, true},      // jmp [rip+x]
    StubInstruction{"\xf2\xff\x25", 7, 0, true},  // bnd jmp [rip+x]
    StubInstruction{"\xe9", 5, 0, true},          // jmp x
    StubInstruction{"\xf2\xe9", 6, 0, true},      // bnd jmp x
    StubInstruction{"\xc3", 1, 0, true},          // ret
    StubInstruction{"\xff\x35", 6, 1},            // push [rip+x]
    StubInstruction{"h", 5, 1},                   // push x
    StubInstruction{"\x48\x83\xec\x08", 4, 1},    // sub rsp, 8
    StubInstruction{"\x48\x83\xc4\x08", 4, -1},   // add rsp, 8
    StubInstruction{"\xf3\x0f\x1e\xfa", 4},       // endbr64
    StubInstruction{"\x48\x8b\x05", 7},           // mov rax, [rip+x]
    StubInstruction{"\x48\x85\xc0", 3},           // test rax, rax
    StubInstruction{"\x74\x02", 2},               // je past the call
    StubInstruction{"\xff\xd0", 2},               // call rax
    StubInstruction{"\x90", 1},                   // The rest is padding.
    StubInstruction{"\xcc", 1},
    StubInstruction{"\x66\x90", 2},
    StubInstruction{"\x0f\x1f\x00"sv, 3},
    StubInstruction{"\x0f\x1f\x40", 4},
    StubInstruction{"\x0f\x1f\x44", 5},
    StubInstruction{"\x66\x0f\x1f\x44", 6},
};

const StubInstruction* Recognise(std::span<const uint8_t> code) {
  const std::string_view text(reinterpret_cast<const char*>(code.data()), code.size());
  const auto* found = std::ranges::find_if(kInstructions, [text](const StubInstruction& known) {
    return text.starts_with(known.opcode);
  });
  return found != kInstructions.end() ? found : nullptr;
}

}  // namespace

UnwindTable RulesForLinkerStubs(std::string_view section_name, std::span<const uint8_t> code) {
  // A lazy PLT begins with a push. Its entries jump there with one word pushed already.
  const StubInstruction* first = Recognise(code);
  int32_t depth = section_name == ".plt" && first != nullptr && first->opcode == "\xff\x35" ? 1 : 0;

  UnwindTableBuilder builder;
  size_t offset = 0;
  int32_t depth_of_last_row = -1;
  while (offset < code.size() && depth >= 0) {
    const StubInstruction* instruction = Recognise(code.subspan(offset));
    if (instruction == nullptr) break;
    if (depth != depth_of_last_row) {
      UnwindRule rule = layouts::AtEntry();
      rule.cfa.offset += depth * kWordSize;
      rule.provenance = Provenance::kInferred;
      builder.Add(static_cast<CodeOffset>(offset), rule);
      depth_of_last_row = depth;
    }
    depth = instruction->leaves ? 0 : depth + instruction->words_pushed;
    offset += instruction->size;
  }
  if (offset < code.size()) builder.AddGap(static_cast<CodeOffset>(offset));
  return builder.Build().value();
}

bool IsVeneer(std::string_view /*symbol_name*/) { return false; }

std::optional<Address> OriginOfVeneer(Address /*veneer*/, std::span<const uint8_t> /*code*/) {
  return std::nullopt;
}

}  // namespace vmp::internal
