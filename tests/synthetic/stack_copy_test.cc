// What only a copy can do. Machine::Walk checks that a whole copy agrees with the stack itself.
#include <gmock/gmock.h>

#include "tests/synthetic/machine.h"

namespace vmp::test {
namespace {

using testing::EndsWith;
using testing::StartsWith;

class StackCopies : public testing::Test, public Machine {
 protected:
  void Enter(const std::string& name) {
    EnterFramePointerFunction(AddCode(name, layouts::FramePointerFunction()));
  }
  std::string WalkOf(const StackCopy& copy) {
    return WalkBy([&](auto frames) { return WalkCopy(CodeMap::Reader(map), copy, frames); });
  }
  // As perf makes it: the registers, and so many bytes from the stack pointer up.
  StackCopy BareCopy(size_t bytes) {
    return {context.registers, sp(), {sp().As<uint8_t>(), bytes}};
  }

  std::vector<uint8_t> buffer = std::vector<uint8_t>(1 << 16);
};

TEST_F(StackCopies, ACopyOutlastsItsStackAndRecords) {
  Enter("interpret");
  InterpretedFrame record;
  record.link.Set(nullptr);
  record.stack_address = sp();
  record.position = AddBytecode("script").start;
  stacks.own.interpreted_frames = &record;
  Enter("leaf");
  const StackCopy copy = CopyStack(context, stacks, buffer);

  std::fill_n(stacks.own.bounds.start.As<uint8_t>(), stacks.own.bounds.size, 0);
  record.position = Address();
  stacks.own.interpreted_frames = nullptr;
  EXPECT_EQ(WalkOf(copy), "root interpret script@0 leaf");
  EXPECT_TRUE(last_walk.complete);
}

TEST_F(StackCopies, ACopyFromElsewhereNeedsOnlyRegistersAndBytes) {
  Enter("a");
  Enter("b");
  Enter("c");
  EXPECT_EQ(WalkOf(BareCopy(stacks.own.bounds.end() - sp())), "root a b c");
  EXPECT_EQ(WalkOf(BareCopy(48)), "[stack copy ended] b c");
  EXPECT_FALSE(last_walk.complete);
  EXPECT_EQ(WalkOf(BareCopy(0)), "[stack copy ended] c");
}

// The records are on the heap, so a short copy may hold a machine frame and lack its record.
TEST_F(StackCopies, ACopyOfAnySizeGivesTheNewestFramesAndSaysThatItEnded) {
  std::array<InterpretedFrame, 12> records;
  for (size_t i = 0; i < records.size(); ++i) {
    Enter("interpret" + std::to_string(i));
    records[i].link.Set(stacks.own.interpreted_frames);
    records[i].stack_address = sp();
    records[i].position = AddBytecode("script" + std::to_string(i)).start;
    stacks.own.interpreted_frames = &records[i];
  }
  Enter("leaf");
  const std::string whole = Walk();
  const std::string mark = "[stack copy ended]";
  int cut_short = 0;
  for (size_t size = 0; size < 4096; ++size) {
    const std::string text = WalkOf(CopyStack(context, stacks, std::span(buffer).last(size)));
    if (text == whole) continue;
    ++cut_short;
    ASSERT_THAT(text, StartsWith(mark)) << size;
    ASSERT_THAT(whole, EndsWith(text.substr(mark.size()))) << size;
    ASSERT_FALSE(last_walk.complete);
  }
  EXPECT_THAT(cut_short, testing::AllOf(testing::Gt(500), testing::Lt(4000)));
}

TEST_F(StackCopies, EachFrameSaysWhereItsRuleCameFrom) {
  for (const Provenance provenance : {Provenance::kCompiler, Provenance::kInferred}) {
    Layout layout = layouts::FramePointerFunction();
    for (UnwindRule& rule : layout) rule.provenance = provenance;
    EnterFramePointerFunction(AddCode("f", layout));
  }
  EnterFramePointerFunction({Address(0x1000)});
  Enter("leaf");
  EXPECT_EQ(Walk(), "root f f [guessed] ? leaf");
  std::vector<Provenance> found;
  found.reserve(last_frames.size());
  for (const Frame& frame : last_frames) found.push_back(frame.provenance);
  using enum Provenance;
  EXPECT_THAT(found, testing::ElementsAre(kVm, kGuessed, kInferred, kCompiler, kVm));
}

}  // namespace
}  // namespace vmp::test
