#include <gtest/gtest.h>

#include <cstring>

#include "tests/synthetic/machine.h"

namespace vmp::test {
namespace {

class RedZone : public testing::Test, public Machine {
 protected:
  RedZone() { EnterFramePointerFunction(AddCode("a", layouts::FramePointerFunction())); }
};

TEST_F(RedZone, AnInterruptedFrameMayUseItButACallerMayNot) {
  keep_red_zone = true;
  const UnwindRule rule = layouts::AtEntry().With(kFp, Location::At(kSp, -128));
  Call(AddCode("f", {rule}));
  Slot(sp() - 128) = Get(kFp);
  Set(kFp, Junk());
  EXPECT_EQ(Walk(), "root a f");
  Call(AddCode("g", layouts::FramelessLeaf()));
  EXPECT_EQ(Walk(), "[bad rule] a f g");
}

TEST_F(RedZone, ACopyHasAllOfItEvenIfTheStackPointerIsMisaligned) {
  keep_red_zone = true;
  Call(AddCode("f", {{Cfa::At(kSp, 10), Location::At(kSp, -128)}}));
  const Address return_address = Slot(sp());
  Set(kSp, sp() - 2);
  std::memcpy((sp() - 128).As<void>(), &return_address, sizeof return_address);
  EXPECT_EQ(Walk(), "root a f");
}

}  // namespace
}  // namespace vmp::test
