#include <sys/mman.h>

#include "codemap/infer/infer.h"
#include "tests/support/results.h"
#include "vm_profiler/adapters/v8/code_frames.h"
#include "vm_profiler/adapters/v8/code_rules.h"

namespace vmp::v8_adapter {
namespace {

using Instructions = std::vector<std::vector<uint8_t>>;

std::vector<uint8_t> Joined(const Instructions& instructions) {
  std::vector<uint8_t> code;
  for (const std::vector<uint8_t>& bytes : instructions)
    code.insert(code.end(), bytes.begin(), bytes.end());
  return code;
}

// The shape's rules give up the callee-saved registers, so only the frame's links are compared.
void ExpectSameLinksAsInference(const Instructions& instructions, const InferOptions& options) {
  const std::vector<uint8_t> code = Joined(instructions);
  const UnwindTable by_shape = RulesOfUsualFrame(code).value_or(UnwindTable());
  const UnwindTable inferred = InferRules(code, Address::Of(code.data()), options)->rules;
  const auto links = [](const UnwindTable& table, uint32_t offset) {
    std::optional<UnwindRule> rule = table.RuleAt(CodeOffset{offset});
    for (const Register reg : {Register::kRsp, Register::kRbx, Register::kR12, Register::kR13,
                               Register::kR14, Register::kR15}) {
      if (rule) rule = rule->With(reg, Location::Undefined());
    }
    return rule ? ToString(*rule) : "none";
  };
  uint32_t offset = 0;
  for (const std::vector<uint8_t>& bytes : instructions) {
    EXPECT_EQ(links(by_shape, offset), links(inferred, offset)) << offset;
    EXPECT_NE(links(by_shape, offset), "none") << offset;
    offset += static_cast<uint32_t>(bytes.size());
  }
}

Instructions Optimized() {
  return {{0x55},                    // push rbp
          {0x48, 0x89, 0xe5},        // mov rbp, rsp
          {0x56},                    // push rsi
          {0x74, 0x16},              // jz past the epilogue
          {0x48, 0x8b, 0xe5},        // mov rsp, rbp
          {0x5d},                    // pop rbp
          {0x48, 0x83, 0xf9, 0x02},  // cmp rcx, 2
          {0x7f, 0x03},              // jg +3
          {0xc2, 0x10, 0x00},        // ret 16
          {0x41, 0x5a},              // pop r10
          {0x48, 0x8d, 0x24, 0xcc},  // lea rsp, [rsp + rcx * 8]
          {0x41, 0x52},              // push r10
          {0xc3},                    // ret
          {0x90},                    // nop
          {0xff, 0xd0},              // call rax
          {0xeb, 0xe5}};             // jmp to the epilogue
}

TEST(RulesOfUsualFrame, AgreeWithInferenceOfTheWholeFunction) {
  Instructions optimized = Optimized();
  ExpectSameLinksAsInference(optimized, {.callees_pop_arguments = true});
  optimized.insert(
      optimized.begin(),
      {{0x48, 0x8b, 0x59, 0xf8}, {0xf6, 0x43, 0x35, 0x01}, {0x0f, 0x85, 0, 0, 0, 0x10}});
  ExpectSameLinksAsInference(optimized, {.callees_pop_arguments = true});
  ExpectSameLinksAsInference({{0xbb, 8, 0, 0, 0},
                              {0x49, 0xbc, 1, 2, 3, 4, 5, 6, 7, 8},
                              {0xe8, 0, 0, 0, 0x10},
                              {0x50},
                              {0xff, 0xd0},
                              {0xeb, 0xfb}},
                             {.callees_pop_arguments = true, .first_call_builds_frame = true});
}

TEST(RulesOfUsualFrame, AnyOtherShapeIsLeftToInference) {
  const auto with = [](size_t index, std::vector<uint8_t> bytes) {
    Instructions changed = Optimized();
    changed[index] = std::move(bytes);
    return RulesOfUsualFrame(Joined(changed));
  };
  EXPECT_FALSE(with(0, {0x90, 0x55}));              // The frame is not built at the entry.
  EXPECT_FALSE(with(2, {0x55, 0x48, 0x89, 0xe5}));  // There is a second frame.
  EXPECT_FALSE(with(12, {0xff, 0xe0}));             // It ends in a tail call.
  EXPECT_FALSE(RulesOfUsualFrame({}));
}

TEST(JumpTables, AreFoundAfterTheUnusedEndOfAnotherSpace) {
  constexpr size_t kPage = 4096;
  auto* pages = static_cast<uint8_t*>(
      mmap(nullptr, 6 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  munmap(pages, kPage);
  pages[3 * kPage] = pages[4 * kPage] = 0xe9;
  const Address start = Address::Of(pages);
  JumpTables tables;
  EXPECT_EQ(tables.FindBefore({start + kPage, 64}), std::nullopt);
  EXPECT_EQ(tables.FindBefore({start + 5 * kPage + 8, 64}),
            (AddressRange{start + 3 * kPage, 2 * kPage + 8}));
  EXPECT_EQ(tables.FindBefore({start + 5 * kPage + 72, 64}), std::nullopt);
}

}  // namespace
}  // namespace vmp::v8_adapter
