#include "vm_profiler/channel/wire.h"

#include <gtest/gtest.h>

#include <sstream>

#include "tests/support/profile_queries.h"
#include "tests/support/workloads.h"
#include "vm_profiler/export.h"

namespace vmp::cli {
namespace {

std::string AsJson(const Profile& profile) {
  std::ostringstream out;
  Export(profile, Format::kFirefox, out).OrAbort();
  return out.str();
}

TEST(Wire, CarriesAProfileWholeAndRejectsADamagedOne) {
  Profile profile = test::ProfileOf({}, [] {
    const ScopedLabel label(ThisThreadStacks().own, "key", "value");
    const ScopedMarker marker("name", "detail", /*with_stack=*/true);
    SetCounter("counter", 3);
    test::SpinA(10);
  });
  const std::string bytes = Encode(profile);
  EXPECT_EQ(AsJson(Decode(bytes).value_or(Profile())), AsJson(profile));
  for (size_t size = 0; size < bytes.size(); size += 37)
    ASSERT_FALSE(Decode(bytes.substr(0, size)));
  profile.stacks[0].caller = StackIndex{0};
  EXPECT_FALSE(Decode(Encode(profile)));
}

}  // namespace
}  // namespace vmp::cli
