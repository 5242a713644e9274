// Takes each layout through its instructions, and walks after every one.
#include <gtest/gtest.h>

#include "tests/synthetic/machine.h"

namespace vmp::test {
namespace {

constexpr layouts::LinkRegisters kLinks{kCallersSp, kReturnAddress, kCallersFp};

class VmFrames : public testing::Test, public Machine {
 protected:
  // "outer" needs a saved register to be recovered, "middle" the frame pointer, and "caller" its
  // exact stack pointer.
  VmFrames() {
    CallPushing(AddCode("outer", {{Cfa::At(kSaved, 8), Location::AtCfa(-8)}}));
    Set(kSaved, sp());
    Reserve(24);
    EnterFramePointerFunction(AddCode("middle", layouts::FramePointerFunction()));
    Call(AddCode("caller", {layouts::FixedSizeFrame(24)[1]}));
    BuildFixedFrame(24);
  }

  // Moves on to `pc`, where the frames above "caller" must be `frames`.
  void Expect(Address pc, const std::string& frames) {
    Jump(pc);
    EXPECT_EQ(Walk(), "root outer middle caller " + frames) << "at " << ToHex(pc.value());
  }

  void CallWithArguments(Code callee, int count) {
    ClobberScratchRegisters();
    Set(kCallersSp, sp());
    for (int i = 0; i < count; ++i) Push(Junk());
    Call(callee);
  }

  // States 0 to 3 of an adaptor or an exit frame.
  void BuildVariadicFrame(Code code, const std::string& frames) {
    Expect(code.State(0), frames);
    PushRecord();
    Expect(code.State(1), frames);
    Set(kFp, sp());
    Expect(code.State(2), frames);
    Push(Get(kCallersSp));
    ClobberScratchRegisters();
    Expect(code.State(3), frames);
  }

  void LeaveVariadicFrame(Code code, const std::string& frames) {
    ClobberScratchRegisters();
    Set(kCallersSp, Slot(Get(kFp) - 8));
    Set(kReturnAddress, Slot(Get(kFp) + 8));
    Expect(code.State(3), frames);
    Set(kFp, Slot(Get(kFp)));
    Expect(code.State(4), frames);
    Set(kSp, Get(kCallersSp));
    Expect(code.State(5), frames);
    PlaceReturnAddress(Get(kReturnAddress));
    Expect(code.State(6), frames);
    Return();
  }

  // A function's first four states, then DroppingAdaptor's one, then the shuffle's.
  Code AddTailCaller(int parameters, int arguments) {
    Layout layout = layouts::FramePointerFunction(8 * parameters);
    layout.resize(4);
    layout.push_back(layouts::DroppingAdaptor(kLinks)[0]);
    for (const UnwindRule& rule : layouts::TailCallShuffle(kLinks, 8 * arguments))
      layout.push_back(rule);
    return AddCode("f", layout);
  }

  void TailCall(Code f, int parameters, int arguments, bool over_adaptor) {
    const std::string before = over_adaptor ? "adaptor f" : "f";
    Expect(f.State(0), before);
    PushRecord();
    Expect(f.State(1), before);
    Set(kFp, sp());
    for (int i = 0; i < arguments; ++i) Push(Junk());
    Set(kReturnAddress, Slot(Get(kFp) + 8));
    Set(kCallersFp, Slot(Get(kFp)));
    Set(kCallersSp, Get(kFp) + 16 + 8 * parameters);
    Expect(f.State(2), before);
    Expect(f.State(5), before);
    if (over_adaptor) {
      Set(kCallersSp, Slot(Get(kCallersFp) - 8));
      Expect(f.State(4), "f");
      Set(kReturnAddress, Slot(Get(kCallersFp) + 8));
      Expect(f.State(4), "f");
      Set(kCallersFp, Slot(Get(kCallersFp)));
      Expect(f.State(5), "f");
    }
    for (int i = 1; i <= arguments; ++i) {
      Slot(Get(kCallersSp) - 8 * i) = Slot(sp() + 8 * (arguments - i));
      Expect(f.State(5), "f");
    }
    Set(kFp, Get(kCallersFp));
    Set(kCallersFp, Junk());
    Expect(f.State(6), "f");
    Set(kSp, Get(kCallersSp) - 8 * arguments);
    Expect(f.State(7), "f");
    PlaceReturnAddress(Get(kReturnAddress));
    ClobberScratchRegisters();
    Expect(f.State(8), "f");
    Expect(AddCode("g", layouts::FramelessLeaf(8 * arguments)).start, "g");
    Return(8 * arguments);
  }

  static constexpr size_t kPushesAfterRecord =
      (cpu::kCalleeSaved.size() - 1) * kWordSize / cpu::kPushSize;
  static std::span<const Register> SavedByPush(size_t push) {
    constexpr size_t kEach = cpu::kPushSize / kWordSize;
    return std::span(cpu::kCalleeSaved).subspan(1 + push * kEach, kEach);
  }

  void BuildEntryFrame(Code entry, const std::string& frames) {
    Call(entry);
    Expect(entry.State(0), frames);
    PushRecord();
    Expect(entry.State(1), frames);
    Set(kFp, sp());
    for (size_t push = 0; push < kPushesAfterRecord; ++push) {
      Expect(entry.State(2 + push), frames);
      const std::span registers = SavedByPush(push);
      for (size_t i = registers.size(); i-- > 0;) {
        Push(Get(registers[i]));
        Set(registers[i], Junk());
      }
    }
    Expect(entry.State(2 + kPushesAfterRecord), frames);
  }

  // Fills in the record one field at a time, and then publishes it.
  void PublishExitFrame(Code exit, const std::string& frames) {
    Reserve(sizeof(ExitFrame));
    auto& record = *sp().As<ExitFrame>();
    Expect(exit.State(3), frames);
    record.link.Set(stacks.own.exit_frames);
    Expect(exit.State(3), frames);
    record.return_address = exit.State(3) + 5;
    Expect(exit.State(3), frames);
    record.stack_pointer = sp();
    record.frame_pointer = Get(kFp);
    Expect(exit.State(3), frames);
    stacks.own.exit_frames = &record;
    Expect(exit.State(3), frames);
  }

  void CallCodeWithNoRules() {
    CallPushing({Address(0x50)});
    Reserve(72);
    for (const Register reg : cpu::kCalleeSaved) Set(reg, Junk());
  }
};

TEST_F(VmFrames, TailCallsBetweenAllArgumentCounts) {
  const Address callers_sp = sp();
  for (int parameters = 0; parameters <= 16; ++parameters) {
    for (int arguments = 0; arguments <= 16 && !HasFailure(); ++arguments) {
      const Code f = AddTailCaller(parameters, arguments);
      CallWithArguments(f, parameters);
      TailCall(f, parameters, arguments, /*over_adaptor=*/false);
      EXPECT_EQ(sp(), callers_sp);
    }
  }
}

TEST_F(VmFrames, AdaptorsForTooFewAndTooManyArguments) {
  const Code adaptor = AddCode("adaptor", layouts::ArgumentsAdaptor(kLinks));
  const Code f = AddCode("f", layouts::FramelessLeaf(3 * 8));
  const Address callers_sp = sp();
  for (int given = 0; given <= 16; ++given) {
    CallWithArguments(adaptor, given);
    BuildVariadicFrame(adaptor, "adaptor");
    CallWithArguments(f, 3);
    Expect(f.start, "adaptor f");
    Return(3 * 8);
    LeaveVariadicFrame(adaptor, "adaptor");
    EXPECT_EQ(sp(), callers_sp);
  }
}

TEST_F(VmFrames, ATailCallDropsTheAdaptorBeneathIt) {
  const Code adaptor = AddCode("adaptor", layouts::ArgumentsAdaptor(kLinks));
  const Address callers_sp = sp();
  for (const int given : {0, 1, 5, 16}) {
    for (int arguments = 0; arguments <= 16 && !HasFailure(); ++arguments) {
      const Code f = AddTailCaller(3, arguments);
      CallWithArguments(adaptor, given);
      BuildVariadicFrame(adaptor, "adaptor");
      CallWithArguments(f, 3);
      TailCall(f, 3, arguments, /*over_adaptor=*/true);
      EXPECT_EQ(sp(), callers_sp);
    }
  }
}

TEST_F(VmFrames, AnEntryFrameDirectlyFollowedByAnExitFrame) {
  const Code entry = AddCode("entry", layouts::EntryFrame());
  const Code exit = AddCode("exit", layouts::ExitFrame(kLinks));
  BuildEntryFrame(entry, "entry");
  CallWithArguments(exit, 2);
  BuildVariadicFrame(exit, "entry exit");
  PublishExitFrame(exit, "entry exit");
  const Code host = AddCode("host", layouts::FramelessLeaf());
  Call(host);
  Expect(host.start, "entry exit host");
  EXPECT_TRUE(last_walk.complete);
  Return();
  stacks.own.exit_frames = nullptr;
  LeaveVariadicFrame(exit, "entry exit");

  size_t state = 2 + kPushesAfterRecord;
  for (size_t push = kPushesAfterRecord; push-- > 0;) {
    for (const Register reg : SavedByPush(push)) Set(reg, Pop());
    Expect(entry.State(++state), "entry");
  }
  PopRecord();
  Expect(entry.State(++state), "entry");
}

TEST_F(VmFrames, ExitFramesBridgeEveryStretchOfCodeWithNoRules) {
  const Code entry = AddCode("entry", layouts::EntryFrame());
  const Code exit = AddCode("exit", layouts::ExitFrame(kLinks));
  const Code f = AddCode("f", layouts::FramePointerFunction());
  std::string frames;
  for (int depth = 0; depth < 20 && !HasFailure(); ++depth) {
    BuildEntryFrame(entry, frames += "entry");
    EnterFramePointerFunction(f);
    CallWithArguments(exit, depth);
    BuildVariadicFrame(exit, frames += " f exit");
    PublishExitFrame(exit, frames);
    CallCodeWithNoRules();
    Expect(Address(0x50), frames += " [gap] ?");
    EXPECT_FALSE(last_walk.complete);
    frames += ' ';
  }
}

TEST_F(VmFrames, AnExitFrameAlsoRescuesAWalkFromAWrongRule) {
  const Code exit = AddCode("exit", layouts::ExitFrame(kLinks));
  CallWithArguments(exit, 0);
  BuildVariadicFrame(exit, "exit");
  PublishExitFrame(exit, "exit");
  const Code wrong = AddCode("wrong", {{Cfa::At(kSp, 1 << 20), Location::AtCfa(-8)}});
  Call(wrong);
  // Only an entry frame would bring back the saved register.
  EXPECT_EQ(Walk(), "[bad rule] outer middle caller exit [gap] wrong");
}

}  // namespace
}  // namespace vmp::test
