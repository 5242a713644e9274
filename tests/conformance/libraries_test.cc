// Large libraries that we did not build, whose rules are imported on demand.
#include <dlfcn.h>
#include <link.h>

#include <algorithm>

#include "tests/support/results.h"
#include "tests/support/workloads.h"
#include "vm_profiler/images/image.h"
#include "vm_profiler/profiler.h"
#include "vm_profiler/target/local_target.h"

namespace vmp::internal {
namespace {

using Library = testing::TestWithParam<const char*>;
INSTANTIATE_TEST_SUITE_P(Debians, Library,
                         testing::Values("libLLVM-14.so.1", "libpython3.11.so.1.0",
                                         "libcrypto.so.3", "libsqlite3.so.0"));

// Only a process's first start has any library to look at, so each start is in a new child.
TEST_P(Library, DoesNotDelayTheStartOfAProfile) {
  ASSERT_NE(dlopen(GetParam(), RTLD_NOW), nullptr) << dlerror();
  constexpr auto kUnit = std::chrono::microseconds(100);
  std::array<std::chrono::microseconds, 9> times{};
  for (auto& time : times) {
    const int status = test::RunInChild([&] {
      RegisterThisThread().OrAbort();
      const auto before = test::ThreadCpuTime();
      StartProfiling().OrAbort();
      return static_cast<int>(std::min<int64_t>((test::ThreadCpuTime() - before) / kUnit, 255));
    });
    ASSERT_TRUE(WIFEXITED(status));
    time = WEXITSTATUS(status) * kUnit;
  }
  std::ranges::sort(times);
  const std::chrono::microseconds median = times[times.size() / 2];
  std::cout << GetParam() << ": StartProfiling takes " << median.count() << " us of CPU time\n";
  EXPECT_LT(median.count(), 5000);
}

// An expression's number depends on its table, so rules that have any are compared by their CFA's
// kind alone. tests/codemap/eh_frame_libdw_test.cc steps through such rules.
bool Agree(const std::optional<UnwindRule>& a, const std::optional<UnwindRule>& b) {
  if (a == b) return true;
  return a && b && a->cfa.kind == b->cfa.kind && ToString(*a).find("expr") != std::string::npos;
}

TEST_P(Library, GivesTheSameRulesOnDemandAsAllAtOnce) {
  void* handle = dlopen(GetParam(), RTLD_NOW);
  ASSERT_NE(handle, nullptr) << dlerror();
  link_map* link = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&link));
  LocalTarget process;
  const std::vector<LoadedImage> images = process.ListImages().images;
  const auto image =
      OpenImage(process, *std::ranges::find(images, link->l_name, &LoadedImage::path));

  const UnwindTable all = image->ImportAllRules();
  ASSERT_GT(all.row_count(), 10'000);
  RulePart part;
  for (size_t i = 0; i < all.row_count(); ++i) {
    const auto [offset, rule] = all.row(i);
    if (Raw(offset) >= image->loaded().code.size) break;
    if (Raw(offset) - Raw(part.start) >= part.size) part = image->ImportPartAround(offset);
    LooseRule read;
    const bool was_read = image->ReadRule(offset, read);
    ASSERT_PRED2(Agree, rule, was_read ? std::optional(read.rule) : std::nullopt)
        << ToHex(image->FileAddress(offset));
    ASSERT_PRED2(Agree, rule, part.rules.RuleAt(CodeOffset{Raw(offset) - Raw(part.start)}))
        << ToHex(image->FileAddress(offset));
  }
  std::cout << GetParam() << ": " << all.row_count() << " rows agree\n";
}

}  // namespace
}  // namespace vmp::internal
