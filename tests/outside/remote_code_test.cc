// These read this process's own code map and mappings, by the means that serve for another's.
#include <gmock/gmock.h>

#include <random>

#include "codemap/layouts.h"
#include "vm_profiler/images/image.h"
#include "vm_profiler/outside/code/remote_code_map.h"
#include "vm_profiler/target/local_target.h"
#include "vm_profiler/target/remote_target.h"

namespace vmp::internal {
namespace {

Region Named(uintptr_t start, const std::string& name) {
  return {{Address(start), 0x40},
          {name, name + ".js", 3},
          Tier::kOptimized,
          UnwindTableBuilder().Add({}, layouts::AtEntry()).Build().value()};
}

// Runs `meanwhile` before each read, as the process's other threads might.
struct BusyProcess final : MemoryReader {
  bool Read(Address from, std::span<uint8_t> to) const override {
    meanwhile();
    return TryCopyMemory(from, to);
  }

  std::function<void()> meanwhile = [] {};
};

class RemoteCode : public testing::Test {
 protected:
  std::string NameAt(uintptr_t address) {
    if (!remote.Fetch(Address(address))) return "(unreadable)";
    const auto location = CodeMap::Reader(copy).Find(Address(address));
    const auto description = location ? copy.Describe(*location) : std::nullopt;
    return description ? description->frames[0].function.name : "";
  }

  CodeMap original;
  CodeMap copy;
  BusyProcess process;
  RemoteCodeMap remote{process, Address::Of(&CodeMapAccess::Of(original).published()), copy};
};

TEST_F(RemoteCode, ACopyHasAllThatTheRegionHas) {
  UnwindTableBuilder builder;
  const std::array<uint8_t, 2> expression = {0x70 + Raw(cpu::kStackPointer), 8};
  const UnwindRule rare{Cfa::Computed(builder.AddExpression(expression)), Location::AtCfa(-8)};
  Region region = Named(0x1000, "outer");
  region.rules = builder.Add({}, layouts::AtEntry())
                     .Add(CodeOffset{4}, rare)
                     .AddGap(CodeOffset{9})
                     .Build()
                     .value();
  region.inlined_calls = {{{"middle", "m.js", 10}, {4, 2}},
                          {{"inner", "i.js", 20}, {11, 1}, InlinedCallIndex{0}}};
  region.positions = {{CodeOffset{0}, {3, 1}}, {CodeOffset{8}, {21, 5}, InlinedCallIndex{1}}};
  original.Add(region).value();

  for (uintptr_t address = 0x1000; address < 0x1040; ++address) {
    ASSERT_TRUE(remote.Fetch(Address(address)));
    const CodeMap::Reader theirs(original);
    const CodeMap::Reader ours(copy);
    EXPECT_EQ(ours.RuleAt(Address(address)), theirs.RuleAt(Address(address)));
    EXPECT_EQ(copy.Describe(ours.Find(Address(address)).value_or(CodeLocation()))
                  .value_or(LocationDescription())
                  .frames,
              original.Describe(theirs.Find(Address(address)).value_or(CodeLocation()))
                  .value_or(LocationDescription())
                  .frames);
  }
  EXPECT_EQ(NameAt(0x1008), "outer");
}

TEST_F(RemoteCode, EachLayerKeepsItsPrecedence) {
  original.AddArena({Address(0x1000), 0x1000}, "arena", layouts::AtEntry()).value();
  original.Add(Named(0x1100, "region")).value();
  original.AddOverride(Named(0x1120, "override")).value();
  original.AddAlias({Address(0x5000), 0x1000}, Address(0x1000)).value();
  EXPECT_EQ(NameAt(0x1000), "arena");
  EXPECT_EQ(NameAt(0x5100), "region");
  EXPECT_EQ(NameAt(0x1130), "override");
  EXPECT_EQ(NameAt(0x9000), "");
}

TEST_F(RemoteCode, ChangesAreFollowedHoweverManyThereAre) {
  for (const size_t others : {size_t{0}, 3 * PublishedCodeMap::kChangesKept}) {
    const RegionId first = original.Add(Named(0x1000, "first")).value();
    remote.ForgetWhatHasChanged();
    EXPECT_EQ(NameAt(0x1010), "first");
    EXPECT_EQ(NameAt(0x2010), "");
    original.Move(first, Address(0x2000)).OrAbort();
    original.Add(Named(0x1000, "second")).value();
    for (size_t i = 0; i < others; ++i) original.Add(Named(0x10000 + 0x40 * i, "other")).value();
    remote.ForgetWhatHasChanged();
    EXPECT_EQ(NameAt(0x1010), "second");
    EXPECT_EQ(NameAt(0x2010), "first");
    original.Remove(first).OrAbort();
  }
}

// Every node and record that a lookup has its eye on is freed and reused before its next read.
TEST_F(RemoteCode, ALookupThatIsTornGivesTheRightNameOrNone) {
  for (uintptr_t i = 0; i < 2000; ++i)
    original.Add(Named(0x100000 + 0x80 * i, std::to_string(i))).value();
  std::mt19937 random(1);
  uintptr_t wanted = 0;
  process.meanwhile = [&] {
    if (random() % 6 != 0) return;
    const uintptr_t neighbour = 0x100040 + 0x80 * (wanted + random() % 3);
    original.Remove(original.Add(Named(neighbour, "neighbour")).value()).OrAbort();
  };
  int found = 0;
  for (; wanted < 2000; ++wanted) {
    const std::string name = NameAt(0x100008 + 0x80 * wanted);
    ASSERT_THAT(name, testing::AnyOf(std::to_string(wanted), "(unreadable)"));
    found += name != "(unreadable)" ? 1 : 0;
  }
  EXPECT_GT(found, 1900);
}

TEST(RemoteTarget, AMappingReplacesJustWhatItOverlaps) {
  MappedFiles files;
  RemoteTarget target(ThisProcessId(), files);
  const auto ranges = [&target] {
    std::string text;
    target.ForEachMapping([&text](const MappedRange& mapped) {
      text += std::string(mapped.path) + ' ' + ToHex(mapped.range.start.value()) + '+' +
              ToHex(mapped.range.size) + '@' + ToHex(mapped.file_offset) + ';';
      return true;
    });
    return text;
  };
  target.AddMapping({{Address(0x1000), 0x3000}, 0, "/none/a", 1});
  target.AddMapping({{Address(0x2000), 0x1000}});
  EXPECT_EQ(ranges(), "/none/a 0x1000+0x1000@0x0;/none/a 0x3000+0x1000@0x2000;");
  target.AddMapping({{Address(0x2000), 0x1000}, 0x1000, "/none/a", 1});
  EXPECT_EQ(ranges(), "/none/a 0x1000+0x3000@0x0;");
  target.AddMapping({{Address(0x1000), 0x3000}, 0, "/none/a", 2});
  target.AddMapping({{Address(0x3000), 0x2000}, 0, "/none/b", 3});
  EXPECT_EQ(ranges(), "/none/a 0x1000+0x2000@0x0;/none/b 0x3000+0x2000@0x0;");
}

TEST(RemoteTarget, DescribesImagesFromTheirFilesAsTheLoaderDoes) {
  MappedFiles files;
  RemoteTarget target(ThisProcessId(), files);
  target.ReadMappings();
  const std::vector<LoadedImage> found = target.ListImages().images;
  const std::vector<LoadedImage> loaded = LocalTarget().ListImages().images;
  ASSERT_GT(loaded.size(), 2);
  for (const LoadedImage& image : loaded) {
    const auto same = std::ranges::find(found, image.code, &LoadedImage::code);
    ASSERT_NE(same, found.end()) << image.path;
    EXPECT_EQ(same->bias, image.bias);
    EXPECT_EQ(same->build_id, image.build_id);
    EXPECT_EQ(same->loader_entry, image.loader_entry);
  }
}

// The loader's entry and a PLT get their rules from what the first image has found in the file.
TEST(RemoteTarget, AnImageOfASharedFileHasTheRulesOfOneThatIsOpenedAlone) {
  constexpr size_t kShift = size_t{1} << 32;
  size_t shared_count = 0;
  for (const LoadedImage& own : LocalTarget().ListImages().images) {
    if (!FileName(own.path).starts_with("ld-") && !FileName(own.path).starts_with("libgcc_s"))
      continue;
    const auto open = [&own](MappedFiles& files, size_t shift) {
      RemoteTarget target(ThisProcessId(), files);
      target.AddMapping({{own.code.start + shift, own.code.size},
                         own.code.start - own.bias,
                         own.path,
                         0,
                         own.build_id});
      return OpenImage(target, target.ListImages().images.at(0));
    };
    MappedFiles shared_files;
    MappedFiles other_files;
    const auto first = open(shared_files, 0);
    shared_count += *shared_files.FirstImageOf(first->file()) == first ? 1 : 0;
    const UnwindTable rules = open(shared_files, kShift)->ImportAllRules();
    const UnwindTable expected = open(other_files, kShift)->ImportAllRules();
    ASSERT_EQ(rules.row_count(), expected.row_count()) << own.path;
    for (size_t i = 0; i < rules.row_count(); ++i) {
      ASSERT_EQ(rules.row(i).start, expected.row(i).start) << own.path;
      ASSERT_EQ(rules.row(i).rule, expected.row(i).rule) << own.path;
    }
  }
  EXPECT_EQ(shared_count, 2);
}

}  // namespace
}  // namespace vmp::internal
