// What a VM adds to a profile, and the files that it is saved in.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "tests/support/command.h"
#include "tests/windows/support.h"
#include "vm_profiler/allocations.h"
#include "vm_profiler/backtrace.h"
#include "vm_profiler/export.h"
#include "vm_profiler/os/files.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;

[[gnu::noinline]] void AllocateAndMark() {
  static std::array<int64_t, 2> objects;
  for (const int64_t& object : objects) ReportAllocation(&object, 100, "Pair");
  ReportFree(objects.data());
  AddMarker({.name = "collected", .with_stack = true});
}

const Profile& Recorded() {
  static const Profile profile = ProfileOf({}, [] {
    StartAllocationSampling({.interval = 1, .native = false}).OrAbort();
    const ScopedLabel label(ThisThreadStacks().current(), "request", "7");
    AllocateAndMark();
    SpinA(100);
  });
  return profile;
}

TEST(Outputs, MarkersLabelsAndTheVmsHeapHaveTheirStacks) {
  const Profile cut = CutToLabel(Recorded(), "request", "7");
  const Profile::Thread& thread = cut.threads.at(0);
  const auto from_root =
      testing::AllOf(testing::StartsWith(kRootOfMainThread), HasSubstr("AllocateAndMark"));
  EXPECT_GT(TallyOf(cut, {";SpinA;"}).samples, 5);
  EXPECT_THAT(StackText(cut, thread.markers.at(0).stack), from_root);
  ASSERT_EQ(thread.allocations.size(), 2);
  EXPECT_THAT(StackText(cut, thread.allocations[0].stack), from_root);
  EXPECT_TRUE(thread.allocations[0].freed_at && !thread.allocations[1].freed_at);
}

TEST(Outputs, EachFormatIsSavedByteForByteAtALongPathInUtf8) {
  std::string directory = internal::ToUtf8(NewDirectory());
  while (directory.size() < size_t{2} * MAX_PATH) {
    directory += "/d\u00e9j\u00e0 \u6f22\u5b57 \U0001F525 " + std::string(40, 'x');
    ASSERT_TRUE(CreateDirectoryW(internal::LongPath(directory).c_str(), nullptr));
  }
  for (const char* extension : {".folded", ".html", ".json", ".json.gz", ".pb.gz", ".cpuprofile"}) {
    const std::string path = directory + "/\u00e9" + extension;
    std::ostringstream expected;
    Export(Recorded(), FormatForPath(path).value(), expected).OrAbort();
    for (int times = 0; times < 2; ++times) SaveProfile(Recorded(), path).OrAbort();
    EXPECT_GT(expected.str().size(), 100);
    EXPECT_TRUE(ReadFile(internal::LongPath(path)) == expected.str()) << extension;
  }
}

TEST(Outputs, AFileThatCannotBeReplacedIsLeftWholeAndTheErrorSaysWhy) {
  const std::filesystem::path directory = NewDirectory();
  const std::string path = internal::ToUtf8(directory / "p.folded");
  SaveProfile(Recorded(), path).OrAbort();
  const std::string saved = ReadFile(path);
  {
    const internal::Handle reader =
        internal::Adopt(CreateFileW(internal::LongPath(path).c_str(), GENERIC_READ, FILE_SHARE_READ,
                                    nullptr, OPEN_EXISTING, 0, nullptr));
    EXPECT_THAT(SaveProfile({}, path).error().message, HasSubstr("p.folded: Sharing violation"));
  }
  EXPECT_EQ(ReadFile(path), saved);
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(directory)), 1);
  EXPECT_THAT(CheckProfilePath(internal::ToUtf8(directory / "none" / "p.html")).error().message,
              HasSubstr("Path not found"));
}

TEST(Outputs, ABacktraceReachesTheRoot) {
  std::string text;
  Recurse(2, [&] { text = Backtrace(); });
  EXPECT_THAT(text, testing::AllOf(HasSubstr("Recurse"), HasSubstr("workloads.cc:"),
                                   HasSubstr("RtlUserThreadStart")));
}

}  // namespace
}  // namespace vmp::test
