#include <gtest/gtest.h>

#include <cstring>
#include <list>

#include "tests/synthetic/machine.h"

namespace vmp::test {
namespace {

class InterpretedFrames : public testing::Test, public Machine {
 protected:
  // The records live on the heap, far from the frames that they belong to.
  InterpretedFrame& Publish(const std::string& name, int offset = 0) {
    InterpretedFrame& record = records_.emplace_back();
    record.link.Set(stacks.own.interpreted_frames);
    record.stack_address = sp();
    record.position = AddBytecode(name).start + offset;
    stacks.own.interpreted_frames = &record;
    return record;
  }
  void Enter(const std::string& name, Region details = {}) {
    EnterFramePointerFunction(AddCode(name, layouts::FramePointerFunction(), std::move(details)));
  }
  void EnterNative(const std::string& name) { Enter(name, {.tier = Tier::kNative}); }

 private:
  std::list<InterpretedFrame> records_;
};

TEST_F(InterpretedFrames, RecordsMergeByStackAddress) {
  EnterNative("interpret");
  Publish("a", 3);
  Enter("b");
  EnterNative("c");
  EnterNative("interpret");
  EXPECT_EQ(Walk(), "root interpret a@3 b c interpret");
  Publish("d", 7);
  EXPECT_EQ(Walk(), "root interpret a@3 b c interpret d@7");
  EXPECT_TRUE(last_walk.complete);
  EXPECT_EQ(Walk(2), "[too deep] interpret d@7");
}

TEST_F(InterpretedFrames, RecordsOfOneFrameKeepListOrder) {
  EnterNative("interpret");
  Publish("a");
  Publish("b");
  Publish("c");
  EXPECT_EQ(Walk(), "root interpret a@0 b@0 c@0");
}

TEST_F(InterpretedFrames, AJumpPastRecordsIsMendedByACheckpoint) {
  EnterNative("interpret");
  Publish("a");
  const Context at_setjmp = context;
  const Stack::Checkpoint checkpoint = stacks.own.Save();
  EnterNative("interpret");
  InterpretedFrame& abandoned = Publish("b");
  context = at_setjmp;
  EXPECT_EQ(Walk(), "root interpret a@0");

  std::memset(static_cast<void*>(&abandoned), 0x41, sizeof abandoned);
  EXPECT_EQ(Walk(), "[bad frame record] root interpret");
  stacks.own.Restore(checkpoint);
  EXPECT_EQ(Walk(), "root interpret a@0");
}

TEST_F(InterpretedFrames, ARecordThatBelongsNowhereIsNotDroppedSilently) {
  EnterNative("interpret");
  Publish("a").stack_address = Address(0x50);
  EXPECT_EQ(Walk(), "[bad frame record] root interpret");
}

TEST_F(InterpretedFrames, ARecordThatIsLinkedToItselfIsShownOnce) {
  EnterNative("interpret");
  InterpretedFrame& record = Publish("a");
  record.link.Set(&record);
  EXPECT_EQ(Walk(), "[bad frame record] root interpret a@0");
}

TEST_F(InterpretedFrames, UnregisteredBytecodeKeepsItsPlace) {
  EnterNative("interpret");
  Publish("a").position = context.registers.pc();
  EXPECT_EQ(Walk(), "root interpret ?");
}

TEST_F(InterpretedFrames, ScriptFramesSurviveAWalkThatFails) {
  EnterNative("interpret");
  Publish("a");
  Call({Address(0x50)});
  Set(kFp, Address(8));
  EXPECT_EQ(Walk(), "[unknown code] a@0 [gap] ?");
}

TEST_F(InterpretedFrames, AnActivationAppearsOnceThroughOsrAndDeoptimization) {
  Enter("caller");
  Enter("f", {.tier = Tier::kOptimized});
  Enter("exit", {.tier = Tier::kStub});
  EnterNative("interpret");
  EXPECT_EQ(Walk(), "root caller f exit interpret");
  Publish("f").replaces_compiled_frame = true;
  EXPECT_EQ(Walk(), "root caller (f) exit interpret f@0");
  Enter("entry", {.tier = Tier::kStub});
  EXPECT_EQ(Walk(), "root caller (f) exit interpret f@0 entry");
  CallPushing(AddCode("f loop", {kPushedReturnAddress}, {.replaces_interpreted_frame = true}));
  EXPECT_EQ(Walk(), "root caller (f) exit interpret entry f loop");
  EnterNative("interpret");
  Publish("g");
  EXPECT_EQ(Walk(), "root caller (f) exit interpret entry f loop interpret g@0");
}

// The function is in a slot, and the position in a register that a callee saves, as a tagged
// number.
TEST_F(InterpretedFrames, SlotsCountOnlyOnceTheyAreWritten) {
  Layout layout = layouts::FramePointerFunction();
  layout[3] = layout[2].With(kSaved, Location::At(kFp, -16));
  layout[3].interpreter = {Location::At(kFp, -8), Location::In(kSaved), 32, -1};
  const Code dispatch = AddCode("dispatch", layout, {.tier = Tier::kStub});
  const Code poison = AddBytecode("POISON");
  const auto enter = [&](Code bytecode, uintptr_t offset, const std::string& before) {
    EnterFramePointerFunction(dispatch);
    Slot(Get(kFp) - 8) = poison.start + 1;
    EXPECT_EQ(Walk(), before + " dispatch");
    Slot(Get(kFp) - 8) = bytecode.start + 1;
    Slot(Get(kFp) - 16) = Get(kSaved);
    Set(kSaved, Address(offset << 32));
    Jump(dispatch.State(3));
  };
  enter(AddBytecode("a"), 5, "root");
  Enter("b");
  EnterNative("c");
  enter(AddBytecode("d"), 9, "root dispatch a@5 b c");
  EXPECT_EQ(Walk(), "root dispatch a@5 b c dispatch d@9");
  Slot(Get(kFp) - 8) = Address(2);  // A frame of another type.
  EXPECT_EQ(Walk(), "root dispatch a@5 b c dispatch");
}

}  // namespace
}  // namespace vmp::test
