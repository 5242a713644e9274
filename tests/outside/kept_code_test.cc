// Machine code is copied some time after its sample, when the VM may have reused its memory.
#include <gmock/gmock.h>

#include "vm_profiler/profile/recording.h"
#include "vm_profiler/target/local_target.h"

namespace vmp::internal {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class KeptCode : public testing::Test {
 protected:
  KeptCode() { recording.KeepCodeFrom(target); }

  StackIndex Sample() {
    return recording.AddWalk(std::array{SampledFrame{region, CodeOffset{1}}}, WalkEnd::kRoot);
  }

  std::vector<uint8_t> CodeOf(StackIndex stack) {
    const Profile& profile = recording.profile();
    const CodeIndex code = profile[profile[stack].frame].code;
    return code != CodeIndex::kNone ? profile[code].bytes : std::vector<uint8_t>();
  }

  std::array<uint8_t, 4> memory = {1, 2, 3, 4};
  LocalTarget target;
  CodeMap map;
  ModuleTable modules{target, map, ModuleTable::Import::kOnDemand};
  Recording recording{map, modules};
  RegionId region = map.Add({{Address::Of(memory.data()), 2}, {"f"}, Tier::kJit}).value();
};

TEST_F(KeptCode, OutlivesARegionThatDiesAfterTheCopy) {
  const StackIndex stack = Sample();
  recording.CheckKeptCode(MonotonicTime() + nanoseconds(1));
  ASSERT_TRUE(map.Remove(region).ok());
  recording.CheckKeptCode();
  EXPECT_THAT(CodeOf(stack), ElementsAre(1, 2));
  EXPECT_THAT(recording.profile().warnings, IsEmpty());
}

// `vmp` hears of the death only after it has made the copy.
TEST_F(KeptCode, IsTakenBackIfTheRegionHadDiedAlready) {
  const nanoseconds died_at = MonotonicTime();
  const StackIndex stack = Sample();
  recording.CheckKeptCode(died_at);
  ASSERT_TRUE(map.Remove(region).ok());
  recording.CheckKeptCode();
  EXPECT_THAT(CodeOf(stack), IsEmpty());
  EXPECT_THAT(recording.profile().warnings, ElementsAre(HasSubstr("freed or moved")));
}

TEST_F(KeptCode, IsTakenBackIfTheRecordingEndsBeforeItCanBeChecked) {
  const nanoseconds last_report_at = MonotonicTime();
  const StackIndex stack = Sample();
  recording.CheckKeptCode(last_report_at);
  recording.DropUncheckedCode();
  EXPECT_THAT(CodeOf(stack), IsEmpty());
  EXPECT_THAT(recording.profile().warnings, ElementsAre(HasSubstr("the recording ended")));
}

TEST_F(KeptCode, IsCopiedAgainFromWhereTheRegionHasMoved) {
  Sample();
  ASSERT_TRUE(map.Move(region, Address::Of(&memory[2])).ok());
  recording.CheckKeptCode();
  const StackIndex stack = Sample();
  recording.CheckKeptCode();
  EXPECT_THAT(CodeOf(stack), ElementsAre(3, 4));
}

}  // namespace
}  // namespace vmp::internal
