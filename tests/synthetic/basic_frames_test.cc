#include <gtest/gtest.h>

#include "codemap/eh_frame/dwarf_opcodes.h"
#include "tests/synthetic/machine.h"
#include "vm_profiler/walk/expression.h"

namespace vmp::test {
namespace {

class BasicFrames : public testing::Test, public Machine {
 protected:
  // "a" finds its frame through the frame pointer, so a callee's rule must recover that.
  BasicFrames() { EnterFramePointerFunction(AddCode("a", layouts::FramePointerFunction())); }
};

TEST_F(BasicFrames, FramePointerFunctionInEveryState) {
  const Code f = AddCode("f", layouts::FramePointerFunction(16));
  Reserve(16);
  Call(f);
  EXPECT_EQ(Walk(), "root a f");
  EXPECT_TRUE(last_walk.complete);
  PushRecord();
  Jump(f.State(1));
  EXPECT_EQ(Walk(), "root a f");
  Set(kFp, sp());
  Jump(f.State(2));
  EXPECT_EQ(Walk(), "root a f");
  Reserve(64);
  EXPECT_EQ(Walk(), "root a f");
  Set(kSp, Get(kFp));
  PopRecord();
  Jump(f.State(3));
  EXPECT_EQ(Walk(), "root a f");
  Return(16);
  EXPECT_EQ(Walk(), "root a");
}

TEST_F(BasicFrames, FixedSizeFrameAndFramelessLeaf) {
  const Code f = AddCode("f", layouts::FixedSizeFrame(40));
  Call(f);
  EXPECT_EQ(Walk(), "root a f");
  BuildFixedFrame(40);
  Jump(f.State(1));
  Call(AddCode("leaf", layouts::FramelessLeaf()));
  EXPECT_EQ(Walk(), "root a f leaf");
  Return();
  DropFixedFrame(40);
  Jump(f.State(2));
  EXPECT_EQ(Walk(), "root a f");
}

TEST_F(BasicFrames, ACallerIsLookedUpInItsCallAndALeafAtItsPc) {
  const Code f = AddCode("ends in a call", {kPushedReturnAddress});
  const Code neighbour = AddCode("neighbour", layouts::FramelessLeaf());
  CallPushing(f);
  Jump(neighbour.start - 5);
  Call(neighbour);
  EXPECT_EQ(Walk(), "root a ends in a call neighbour");
  EXPECT_EQ(last_frames[0].location.offset, CodeOffset{0});
  EXPECT_EQ(last_frames[1].location.offset, CodeOffset{15});
  EXPECT_EQ(last_frames[1].address, neighbour.start);
}

TEST_F(BasicFrames, ScratchRegistersAreKnownOnlyInAnInterruptedFrame) {
  Call(AddCode("f", {{Cfa::At(kSp, 0), Location::In(kReturnAddress)}}));
  Set(kReturnAddress, TakeReturnAddress());
  EXPECT_EQ(Walk(), "root a f");
  Call(AddCode("g", layouts::FramelessLeaf()));
  EXPECT_EQ(Walk(), "[bad rule] f g");
}

TEST_F(BasicFrames, ASignalFrameLeadsOffTheSignalStackToAnInterruptedFrame) {
  const Code f = AddCode("f", {{Cfa::At(kSp, 0), Location::In(kReturnAddress)}});
  Call(f);
  Set(kReturnAddress, TakeReturnAddress());

  UnwindRule trampoline{Cfa::LoadedFrom(kSp, 16), Location::At(kSp, 8)};
  trampoline.signal_frame = true;
  const Address interrupted_sp = sp();
  context.signal_stack = NewStack();
  Set(kSp, context.signal_stack.end() - 64);
  Push(interrupted_sp);
  Push(f.start);
  Push(Get(kReturnAddress));
  ClobberScratchRegisters();
  Jump(AddCode("trampoline", {trampoline.With(kReturnAddress, Location::At(kSp, 0))}).start);
  Call(AddCode("handler", layouts::FramelessLeaf()));
  EXPECT_EQ(Walk(), "root a f trampoline handler");
  EXPECT_EQ(last_frames[2].kind, Frame::Kind::kInterrupted);
}

TEST_F(BasicFrames, ADeepStackKeepsItsNewestFramesAndSaysThatItWasCut) {
  const Code f = AddCode("f", {kPushedReturnAddress});
  for (size_t depth = 2; depth < kDefaultMaxDepth; ++depth) CallPushing(f);
  Walk();
  EXPECT_TRUE(last_walk.complete);
  EXPECT_EQ(last_walk.frame_count, 1024);
  Call(AddCode("leaf", layouts::FramelessLeaf()));
  EXPECT_TRUE(Walk().starts_with("[too deep] a f f"));
  EXPECT_FALSE(last_walk.complete);
  EXPECT_EQ(Walk(2), "[too deep] f leaf");
  EXPECT_EQ(Walk(0), "[too deep]");
}

TEST_F(BasicFrames, CodeWithNoRuleIsLeftByAGuessThatSaysSo) {
  EnterFramePointerFunction({Address(0x50)});
  EXPECT_EQ(Walk(), "root a [guessed] ?");
  EXPECT_FALSE(last_walk.complete);
}

TEST_F(BasicFrames, AJunkFramePointerEndsTheWalkAndKeepsTheLeaf) {
  CallPushing(AddCode("no rules", {}));
  Push(sp() - kWordSize);  // A record that points at itself.
  Slot(sp() + kWordSize) = Address(0x50);
  const AddressRange stack = stacks.own.bounds;
  for (const Address junk : {Address(), Address(8), stack.start - 8, stack.end() - 8, stack.end(),
                             sp() + 1, sp() - 64, sp()}) {
    Set(kFp, junk);
    EXPECT_EQ(Walk(), "[unknown code] no rules");
  }
}

TEST_F(BasicFrames, AnUndeclaredStackIsNotRead) {
  Set(kSp, NewStack().start + 64);
  EXPECT_EQ(Walk(), "[unknown stack] a");
}

TEST_F(BasicFrames, TheVmCanSayThatItIsNotWalkable) {
  {
    const ScopedNotWalkable outer(stacks.own);
    {
      const ScopedNotWalkable inner(stacks.own);
    }
    EXPECT_EQ(Walk(), "[not walkable] a");
  }
  EXPECT_EQ(Walk(), "root a");
}

TEST_F(BasicFrames, RandomRulesAndRegistersNeverFaultOrLoop) {
  std::mt19937 random(1);
  const auto any_register = [&] { return static_cast<Register>(random() % cpu::kRegisterCount); };
  const auto any_offset = [&] { return static_cast<int32_t>(random() % 512) - 64; };
  std::vector<Code> codes;
  while (codes.size() < 200) {
    UnwindTableBuilder builder;
    std::vector<uint8_t> expression(1 + random() % 8);
    for (uint8_t& byte : expression) byte = static_cast<uint8_t>(random() % 0x98);
    builder.AddExpression(expression);
    const auto any_location = [&] {
      const auto kind = static_cast<Location::Kind>(random() % 8);
      const bool computed =
          kind == Location::Kind::kAtExpression || kind == Location::Kind::kExpressionValue;
      return Location{kind, any_register(), computed ? 0 : any_offset()};
    };
    const auto cfa_kind = static_cast<Cfa::Kind>(random() % 3);
    UnwindRule rule{
        {cfa_kind, any_register(), cfa_kind == Cfa::Kind::kExpression ? 0 : any_offset()},
        any_location()};
    rule.signal_frame = random() % 4 == 0;
    const auto table =
        builder.Add(CodeOffset{0}, rule.With(any_register(), any_location())).Build();
    if (table.ok()) codes.push_back(AddCode("f", {}, {.rules = table.value()}));
  }
  const AddressRange stack = stacks.own.bounds;
  const auto any_word = [&] {
    if (random() % 2 == 0) return codes[random() % codes.size()].start + 1;
    return (random() % 8 == 0 ? stack.start + 512 : stack.end() + 64) - random() % 128 * 8;
  };
  size_t deepest = 0;
  for (int round = 0; round < 20'000; ++round) {
    Slot(stack.end() - 8 * (1 + random() % 128)) = any_word();
    for (size_t i = 0; i < cpu::kRegisterCount; ++i) Set(static_cast<Register>(i), any_word());
    Jump(any_word());
    Walk(64);
    ASSERT_GE(last_walk.frame_count, 1);
    deepest = std::max(deepest, last_walk.frame_count);
  }
  EXPECT_GE(deepest, 4);
}

TEST_F(BasicFrames, ExpressionsComputeOrFailCleanly) {
  using namespace internal::dw_op;
  const auto evaluate = [this](std::vector<uint8_t> code) {
    internal::LocalMemory memory;
    const auto result = internal::Evaluate(
        code, context.registers, internal::StackMemory(memory, stacks.own.bounds), Address(100));
    return result ? std::to_string(static_cast<int64_t>(result->value())) : "fails";
  };
  Push(Address(0x1234));
  EXPECT_EQ(evaluate({kPlusUconst, 5}), "105");
  EXPECT_EQ(evaluate({kConst1s, 0xfb, kMul, kAbs, kLit0 + 7, kMod}), "3");
  EXPECT_EQ(evaluate({kConsts, 0x7c, kDiv, kLit0 + 1, kShra}), "-13");
  EXPECT_EQ(evaluate({kLit0 + 1, kLit0 + 2, kRot, kMinus, kSwap, kMinus}), "97");
  EXPECT_EQ(evaluate({kDup, kOver, kPick, 2, kEq, kBra, 1, 0, kLit0}), "100");
  EXPECT_EQ(evaluate({kBreg0 + Raw(kSp), 0, kDerefSize, 1}), "52");
  EXPECT_EQ(evaluate({kDeref}), "fails");
  EXPECT_EQ(evaluate({kLit0, kDiv}), "fails");
  EXPECT_EQ(evaluate({kDrop}), "fails");
  EXPECT_EQ(evaluate({kSkip, 0xfd, 0xff}), "fails");
  EXPECT_EQ(evaluate(std::vector<uint8_t>(40, kDup)), "fails");
}

}  // namespace
}  // namespace vmp::test
