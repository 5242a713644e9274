#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <list>
#include <sstream>

#include "codemap/internal/registry.h"
#include "tests/support/profile_queries.h"
#include "tests/support/workloads.h"
#include "vm_profiler/discover/module_table.h"
#include "vm_profiler/export.h"
#include "vm_profiler/target/local_target.h"

namespace vmp::test {
namespace {

namespace fs = std::filesystem;

std::string PluginPath(const std::string& build) { return "tests/support/plugin_" + build + ".so"; }

class Plugin {
 public:
  explicit Plugin(const std::string& path, Lmid_t link_namespace = LM_ID_BASE)
      : handle_(dlmopen(link_namespace, path.c_str(), RTLD_LAZY)) {}
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin() { dlclose(handle_); }

  auto* main() const {
    return reinterpret_cast<int64_t (*)(int64_t)>(dlsym(handle_, "PluginMain"));
  }
  void Run(int milliseconds) const {
    const auto end = ThreadCpuTime() + std::chrono::milliseconds(milliseconds);
    auto* const work = main();
    while (ThreadCpuTime() < end) work(2000);
  }

 private:
  void* handle_;
};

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

void ExpectStepsThroughLateLibrary(const char* build) {
  SCOPED_TRACE(build);
  const Profile profile = ProfileOf({}, [build] { Plugin(PluginPath(build)).Run(300); });
  const Tally walks = TallyOfWalks(profile);
  EXPECT_GT(walks.complete, walks.samples * 8 / 10);
  const Tally in_plugin = TallyOf(profile, {";main;", ";PluginMain;PluginWorkA;"});
  EXPECT_GT(in_plugin.samples, 20);
  EXPECT_EQ(in_plugin.complete, TallyOf(profile, {";PluginWorkA;"}).samples);
}

TEST(NativeCode, StepsThroughGccsLibrariesLoadedAfterTheStart) {
  for (const char* build : {"gcc_bfd", "gcc_bfd_hardened"}) ExpectStepsThroughLateLibrary(build);
}

TEST(NativeCode, StepsThroughClangsLibraryLoadedAfterTheStart) {
  ExpectStepsThroughLateLibrary("clang_lld");
}

// Each library's first samples are taken before the collector has seen it.
TEST(NativeCode, ManyLibrariesThatEachRunBrieflyHaveCompleteStacks) {
  constexpr int kLibraries = 150;
  std::vector<fs::path> paths;
  for (int i = 0; i < kLibraries; ++i) {
    paths.push_back(fs::path(testing::TempDir()) / ("brief" + std::to_string(i) + ".so"));
    fs::copy_file(PluginPath("gcc_bfd"), paths.back(), fs::copy_options::overwrite_existing);
  }
  std::list<Plugin> plugins;
  const Profile profile = ProfileOf({.hz = 4000}, [&] {
    for (const fs::path& path : paths) plugins.emplace_back(path).Run(2);
  });
  for (const fs::path& path : paths) fs::remove(path);
  const Tally walks = TallyOfWalks(profile);
  std::cout << walks.complete << " of " << walks.samples << " stacks are complete\n";
  EXPECT_GE(walks.complete * 1000, walks.samples * 995);
  EXPECT_GT(TallyOf(profile, {";main;", ";PluginMain;PluginWorkA;"}).samples, walks.samples / 2);
}

TEST(NativeCode, RulesAreImportedOnlyForFunctionsThatSamplesReach) {
  const Plugin plugin(PluginPath("gcc_bfd"));
  const auto is_pending = [](Address code) {
    const CodeMap::Reader pin(ProcessCodeMap());
    return internal::CodeMapAccess::Of(pin).Find(code).pending != nullptr;
  };
  ProfileOf({}, [] { SpinA(20); });
  EXPECT_TRUE(is_pending(Address::Of(plugin.main())));
  ProfileOf({}, [&] { plugin.Run(50); });
  EXPECT_FALSE(is_pending(Address::Of(plugin.main())));
  EXPECT_TRUE(is_pending(Address::Of(dlsym(RTLD_DEFAULT, "getspnam"))));
}

// The handler then reads the pending rules itself.
TEST(NativeCode, AStackThatIsTooLargeToCopyIsStillComplete) {
  const Plugin plugin(PluginPath("gcc_bfd_hardened"));
  const Profile profile = ProfileOf({}, [&] {
    std::array<volatile char, 256 << 10> large;
    large[0] = 0;
    plugin.Run(100);
    large[1] = large[0];
  });
  const Tally in_plugin = TallyOf(profile, {";PluginWorkA;"});
  EXPECT_GT(in_plugin.samples, 10);
  EXPECT_EQ(TallyOf(profile, {";main;", ";PluginWorkA;"}).complete, in_plugin.samples);
}

void ExpectLinesAndInlinedFrames(const char* build) {
  const Profile profile = ProfileOf({}, [build] { Plugin(PluginPath(build)).Run(300); });
  int found = 0;
  for (const Profile::Stack& stack : profile.stacks) {
    const Profile::Frame& frame = profile[stack.frame];
    // Clang gives the plugin's Pause a namespace, and the profiler has a Pause of its own.
    const std::string& name = profile[frame.function].name;
    if (name.find("Pause") == std::string::npos || name.starts_with("vmp::")) continue;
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

TEST(NativeCode, LinesAndInlinedFramesComeFromGccsDwarfOrASeparateDebugFile) {
  for (const char* build : {"gcc_bfd", "split"}) ExpectLinesAndInlinedFrames(build);
}

TEST(NativeCode, LinesAndInlinedFramesComeFromClangsDwarf) {
  ExpectLinesAndInlinedFrames("clang_lld");
}

TEST(NativeCode, AFunctionWithNoSymbolIsOneEntryNamedByItsOffset) {
  const Profile profile = ProfileOf({}, [] { Plugin(PluginPath("gcc_bfd_stripped")).Run(200); });
  std::set<std::string> names;
  for (const Profile::Stack& stack : profile.stacks) {
    if (StackText(profile, stack.caller).ends_with(";PluginMain;"))
      names.insert(profile[profile[stack.frame].function].name);
  }
  EXPECT_THAT(names, testing::ElementsAre(testing::StartsWith("plugin_gcc_bfd_stripped.so+0x")));
  EXPECT_THAT(Summarize(profile), testing::ContainsRegex("no symbol: .*plugin_gcc_bfd_stripped"));
}

TEST(NativeCode, ALibraryInANamespaceOfItsOwnIsWalked) {
  const Profile profile =
      ProfileOf({}, [] { Plugin(PluginPath("gcc_bfd"), LM_ID_NEWLM).Run(200); });
  EXPECT_GT(TallyOf(profile, {";main;", ";PluginMain;PluginWorkA;"}).complete, 20);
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
  internal::LocalTarget process;
  internal::ModuleTable modules(process, map, internal::ModuleTable::Import::kOnDemand);
  const CodeMap::NameKeeper names(map);
  modules.Refresh();
  std::optional<Plugin> plugin(PluginPath("gcc_bfd"));
  modules.Refresh();
  EXPECT_THAT(modules.ambiguous_regions(), testing::IsEmpty());
  const RegionId first =
      CodeMap::Reader(map).Find(Address::Of(plugin->main())).value_or(CodeLocation()).region;
  plugin.emplace(PluginPath("gcc_bfd_other"));
  plugin.emplace(PluginPath("gcc_bfd"));
  modules.Refresh();
  EXPECT_THAT(modules.ambiguous_regions(), testing::Contains(testing::Key(first)));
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
  EXPECT_GT(TallyOf(profile, {";main;", ";PluginMain;PluginWorkA;"}).complete, 5);
}

// Runs a copy of the plugin with `padding` bytes added, unloads it, and then rewrites its file.
Profile ProfileThenRewrite(size_t padding, const std::string& contents) {
  const fs::path path = fs::path(testing::TempDir()) / "rewritten.so";
  fs::remove(path);
  std::ofstream(path) << std::ifstream(PluginPath("gcc_bfd")).rdbuf() << std::string(padding, 'x');
  return ProfileOf({}, [&] {
    Plugin(path).Run(200);
    std::ofstream(path) << contents;
  });
}

TEST(NativeCode, AFileThatIsRewrittenOrCutShortInPlaceLendsNoNamesAndCausesNoFault) {
  std::ostringstream other_build;
  other_build << std::ifstream(PluginPath("gcc_bfd_other")).rdbuf();
  for (const std::string& contents : {other_build.str(), std::string()}) {
    // A small file has been copied, and a large one only mapped.
    for (const size_t padding : {size_t{0}, size_t{16} << 20}) {
      const Profile profile = ProfileThenRewrite(padding, contents);
      EXPECT_EQ(TallyOf(profile, {"PluginWorkB"}).samples, 0);
      EXPECT_GT(TallyOf(profile, {";main;", ";PluginMain;PluginWorkA;"}).complete, 5);
      EXPECT_EQ(Summarize(profile).find("because its file was rewritten") != std::string::npos,
                padding != 0);
    }
  }
}

}  // namespace
}  // namespace vmp::test
