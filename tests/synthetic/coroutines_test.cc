#include <gtest/gtest.h>

#include "tests/synthetic/machine.h"

namespace vmp::test {
namespace {

class Coroutines : public testing::Test, public Machine {
 protected:
  // Does what ScopedResume does.
  Coroutines() {
    EnterFramePointerFunction(AddCode("resumer", layouts::FramePointerFunction()));
    resumed_from = {{}, context.registers.pc() + 1, sp(), Get(kFp)};
    resumed_from.link.Set(nullptr);
    stacks.own.exit_frames = &resumed_from;
    coroutine.bounds = NewStack();
    coroutine.resumer = &stacks.own;
    stacks.coroutine = &coroutine;
  }

  void SwitchTo(Code code) {
    Set(kSp, coroutine.bounds.end() - 64);
    Jump(code.start);
  }

  Stack coroutine;
  ExitFrame resumed_from;
};

TEST_F(Coroutines, ARuleCanLeadToTheResumer) {
  const Code start =
      AddCode("start", {layouts::AtEntry(), {Cfa::LoadedFrom(kSp, 0), Location::AtCfa(-8)}});
  Call(start);
  EXPECT_EQ(Walk(), "root resumer start") << "published, but not yet switched to";
  Push(TakeReturnAddress());
  const Address resumers_sp = sp() + 8;
  SwitchTo({start.State(1)});
  Slot(sp()) = resumers_sp;
  EnterFramePointerFunction(AddCode("body", layouts::FramePointerFunction()));
  EXPECT_EQ(Walk(), "root resumer start body");
  EXPECT_TRUE(last_walk.complete);
}

TEST_F(Coroutines, ARuleCannotLeadToAStackThatIsNotTheResumer) {
  SwitchTo(AddCode("start", {{Cfa::LoadedFrom(kSp, 0), Location::AtCfa(-8)}}));
  Slot(sp()) = NewStack().end() - 64;
  EXPECT_EQ(Walk(), "root resumer [gap] start");
}

TEST_F(Coroutines, TheRootOfACoroutineLeadsToWhereItWasResumed) {
  SwitchTo(AddCode("start", {layouts::Outermost()}));
  EXPECT_EQ(Walk(), "root resumer start");
  EXPECT_TRUE(last_walk.complete);
  stacks.own.exit_frames = nullptr;
  EXPECT_EQ(Walk(), "[unknown stack] start");
}

TEST_F(Coroutines, AMarkedFrameIsTheRootWhateverLiesAboveIt) {
  SwitchTo(AddCode("body", {kPushedReturnAddress}));
  coroutine.outermost_frame = sp() + 7;
  EXPECT_EQ(Walk(), "root resumer body");
}

TEST_F(Coroutines, EachStackHasItsOwnRecords) {
  std::array<InterpretedFrame, 2> records;
  const auto publish = [this](Stack& stack, InterpretedFrame& record, const std::string& name) {
    record.link.Set(nullptr);
    record.stack_address = sp();
    record.position = AddBytecode(name).start;
    stack.interpreted_frames = &record;
  };
  publish(stacks.own, records[0], "a");
  const Context on_own_stack = context;
  SwitchTo(AddCode("start", {layouts::Outermost()}));
  publish(coroutine, records[1], "b");
  EXPECT_EQ(Walk(), "root resumer a@0 start b@0");
  context = on_own_stack;
  EXPECT_EQ(Walk(), "root resumer a@0") << "switched back, but not yet unpublished";
}

}  // namespace
}  // namespace vmp::test
