#include <gtest/gtest.h>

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

}  // namespace
}  // namespace vmp::test
