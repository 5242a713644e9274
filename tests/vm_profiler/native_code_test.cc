#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "tests/support/profile_queries.h"
#include "tests/support/workloads.h"
#include "vm_profiler/native/module_table.h"

namespace vmp::test {
namespace {

namespace fs = std::filesystem;

std::string PluginPath(const std::string& build) { return "tests/support/plugin_" + build + ".so"; }

class Plugin {
 public:
  explicit Plugin(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_LAZY)) {}
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin() { dlclose(handle_); }

  auto* main() const {
    return reinterpret_cast<int64_t (*)(int64_t)>(dlsym(handle_, "PluginMain"));
  }
  void Run(int milliseconds) const {
    const auto end = ThreadCpuTime() + std::chrono::milliseconds(milliseconds);
    while (ThreadCpuTime() < end) main()(100'000);
  }

 private:
  void* handle_;
};

// Samples taken before the collector has read a new library end in unknown code.
void ExpectMostlyComplete(const Profile& profile) {
  const Tally walks = TallyOfWalks(profile);
  EXPECT_GT(walks.complete, walks.samples * 8 / 10);
}

TEST(NativeCode, StepsOutOfTheVdso) {
  const Profile profile = ProfileOf({}, [] { ReadClockInVdso(300); });
  EXPECT_THAT(profile.modules, testing::Contains(testing::Field(&Profile::Module::path, "[vdso]")));
  EXPECT_GT(TallyOf(profile, {";main;", ";ReadClockInVdso;", ";clock_gettime;"}).samples, 20);
  EXPECT_EQ(TallyOfWalks(profile).complete, TallyOfWalks(profile).samples);
}

TEST(NativeCode, NamesAreDemangled) {
  const Profile profile = ProfileOf({}, [] { Recurse(1, [] { SpinA(50); }); });
  EXPECT_GT(TallyOf(profile, {";vmp::test::Recurse(int, std::function<void ()> const&);"}).samples,
            0);
}

TEST(NativeCode, StepsThroughLibrariesLoadedAfterTheStart) {
  for (const char* build : {"gcc_bfd", "gcc_bfd_hardened", "clang_lld"}) {
    SCOPED_TRACE(build);
    const Profile profile = ProfileOf({}, [build] { Plugin(PluginPath(build)).Run(300); });
    ExpectMostlyComplete(profile);
    const Tally in_plugin = TallyOf(profile, {";main;", ";PluginMain;PluginWorkA;"});
    EXPECT_GT(in_plugin.samples, 20);
    EXPECT_EQ(in_plugin.complete, TallyOf(profile, {";PluginWorkA;"}).samples);
  }
}

TEST(NativeCode, LinesAndInlinedFramesComeFromDwarfOrASeparateDebugFile) {
  for (const char* build : {"gcc_bfd", "clang_lld", "split"}) {
    const Profile profile = ProfileOf({}, [build] { Plugin(PluginPath(build)).Run(300); });
    int found = 0;
    for (const Profile::Stack& stack : profile.stacks) {
      const Profile::Frame& frame = profile[stack.frame];
      // Clang gives it a namespace.
      if (profile[frame.function].name.find("Pause") == std::string::npos) continue;
      const Profile::Frame& caller = profile[profile[stack.caller].frame];
      ++found;
      EXPECT_THAT(profile[frame.function].file, testing::EndsWith("tests/support/plugin.cc"));
      EXPECT_EQ(frame.position.line, 101) << build;
      EXPECT_EQ(frame.inline_depth, 1);
      EXPECT_EQ(profile[caller.function].name, "PluginWorkA");
      EXPECT_EQ(caller.position.line, 200) << build;
    }
    EXPECT_GT(found, 0) << build;
  }
}

TEST(NativeCode, CodeWithNoSymbolIsNamedByItsOffset) {
  const Profile profile = ProfileOf({}, [] { Plugin(PluginPath("gcc_bfd_stripped")).Run(100); });
  EXPECT_GT(TallyOf(profile, {";PluginMain;plugin_gcc_bfd_stripped.so+0x"}).samples, 5);
}

TEST(NativeCode, LibrariesThatShareAnAddressKeepTheirOwnSamples) {
  std::vector<void*> addresses;
  const auto run = [&addresses](const char* build) {
    const Plugin plugin(PluginPath(build));
    addresses.push_back(reinterpret_cast<void*>(plugin.main()));
    plugin.Run(100);
  };
  // Only the second plugin runs beneath Recurse.
  const Profile profile = ProfileOf({}, [&] {
    for (int round = 0; round < 3; ++round) {
      run("gcc_bfd");
      Recurse(1, [&] { run("gcc_bfd_other"); });
    }
  });
  ASSERT_NE(std::ranges::adjacent_find(addresses), addresses.end());
  EXPECT_EQ(TallyOf(profile, {"Recurse(", ";PluginWorkA;"}).samples, 0);
  EXPECT_EQ(TallyOf(profile, {"Recurse(", ";PluginWorkB;"}).samples,
            TallyOf(profile, {";PluginWorkB;"}).samples);
  EXPECT_GT(TallyOf(profile, {";PluginWorkA;"}).samples, 20);
  EXPECT_GT(TallyOf(profile, {";PluginWorkB;"}).samples, 20);
}

TEST(NativeCode, ALibraryThatCameBackIsDistrustedForWhatRanInBetween) {
  CodeMap map;
  internal::ModuleTable modules(map);
  modules.Refresh();
  std::optional<Plugin> plugin(PluginPath("gcc_bfd"));
  EXPECT_THAT(modules.Refresh(), testing::IsEmpty());
  const RegionId first =
      CodeMap::Reader(map).Find(Address::Of(plugin->main())).value_or(CodeLocation()).region;
  plugin.emplace(PluginPath("gcc_bfd_other"));
  plugin.emplace(PluginPath("gcc_bfd"));
  EXPECT_THAT(modules.Refresh(), testing::ElementsAre(first));
  EXPECT_TRUE(CodeMap::Reader(map).Find(Address::Of(plugin->main())));
}

TEST(NativeCode, AFileReplacedByAnotherBuildLendsNoNames) {
  const fs::path path = fs::path(testing::TempDir()) / "replaced.so";
  fs::copy_file(PluginPath("gcc_bfd"), path);
  const Plugin plugin(path);
  fs::remove(path);
  fs::copy_file(PluginPath("gcc_bfd_other"), path);
  const Profile profile = ProfileOf({}, [&] { plugin.Run(100); });
  fs::remove(path);
  EXPECT_EQ(TallyOf(profile, {"PluginWorkB"}).samples, 0);
  EXPECT_GT(TallyOf(profile, {";main;", ";replaced.so+0x"}).complete, 5);
}

}  // namespace
}  // namespace vmp::test
