#include <gtest/gtest.h>

#include "tests/synthetic/machine.h"

namespace vmp::test {
namespace {

class LinkRegister : public testing::Test, public Machine {
 protected:
  LinkRegister() { EnterFramePointerFunction(AddCode("a", layouts::FramePointerFunction())); }
};

Address Signed(Address address) { return Address(address.value() | uintptr_t{0x2b} << 48); }

TEST_F(LinkRegister, ArgumentsArePoppedBeforeTheReturn) {
  Call(AddCode("needs its stack pointer", {layouts::FixedSizeFrame(32)[1]}));
  BuildFixedFrame(32);
  for (const Layout& layout : {layouts::FramelessLeaf(48), layouts::FramePointerFunction(48),
                               layouts::FixedSizeFrame(16, 48)}) {
    const Code f = AddCode("f", layout);
    Reserve(48);
    Call(f);
    Jump(f.State(layout.size() - 2));
    EXPECT_EQ(Walk(), "root a needs its stack pointer f");
    Reserve(-48);
    Jump(f.State(layout.size() - 1));
    EXPECT_EQ(Walk(), "root a needs its stack pointer f");
    Return();
  }
}

TEST_F(LinkRegister, ItIsNotBelievedOfACaller) {
  Call(AddCode("f", layouts::FramelessLeaf()));
  Call(AddCode("g", layouts::FramelessLeaf()));
  EXPECT_EQ(Walk(), "[bad rule] f g");
}

TEST_F(LinkRegister, AGuessCrossesFramesThatHaveTheirRecordsAtTheBottom) {
  const auto enter = [this](Code code, int32_t bytes) {
    Call(code);
    Reserve(bytes - 16);
    PushRecord();
    Set(kFp, sp());
  };
  enter(AddCode("f", {UnwindRule{Cfa::At(kSp, 48), Location::AtCfa(-40)}.With(
                         kFp, Location::AtCfa(-48))}),
        48);
  enter({Address(0x50)}, 96);
  EXPECT_EQ(Walk(), "root a f [guessed] ?");
}

TEST_F(LinkRegister, NothingBelowTheStackPointerCanBeNamed) {
  const UnwindRule rule = layouts::AtEntry().With(kFp, Location::At(kSp, -8));
  EXPECT_FALSE(UnwindTableBuilder().Add({}, rule).Build().ok());
}

TEST_F(LinkRegister, ASignatureIsStrippedInTheRegisterOnTheStackAndInAGuess) {
  if (cpu::StripSignature(Signed(sp())) != sp()) GTEST_SKIP() << "this CPU does not sign addresses";
  Layout layout = layouts::FramePointerFunction();
  for (UnwindRule& rule : layout) rule.return_address_signed = true;
  const Code f = AddCode("f", layout);
  std::string frames = "root a";
  for (int depth = 0; depth < 3; ++depth) {
    Call(f);
    PlaceReturnAddress(Signed(TakeReturnAddress()));
    EXPECT_EQ(Walk(), frames += " f");
    PushRecord();
    Set(kFp, sp());
    Jump(f.State(2));
    EXPECT_EQ(Walk(), frames);
  }
  EnterFramePointerFunction({Address(0x50)});
  Slot(Get(kFp) + 8) = Signed(Slot(Get(kFp) + 8));
  EXPECT_EQ(Walk(), frames + " [guessed] ?");
}

}  // namespace
}  // namespace vmp::test
