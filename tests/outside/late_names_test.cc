#include <gmock/gmock.h>

#include "vm_profiler/outside/code/code_owners.h"
#include "vm_profiler/outside/code/runtime_names.h"

namespace vmp::internal {
namespace {

using namespace std::chrono_literals;
using Source = ListedCode::Source;

class Owners : public testing::Test {
 protected:
  void List(const char* name, Source source, nanoseconds came_after, nanoseconds came_by,
            AddressRange range = {Address(0x1000), 0x100}) {
    owners.Add({.region = {range, {name}},
                .source = source,
                .came_after = came_after,
                .came_by = came_by});
  }

  std::string NameAt(nanoseconds time) const {
    const CodeOwners::Owner* owner = CodeOwners::Choose(owners.AllAt(place.address), place, time);
    return owner != nullptr ? owner->region->function.name : "";
  }

  CodeOwners owners;
  NamelessCode::Place place{.address = Address(0x1010)};
};

TEST_F(Owners, DatedOwnersEachHaveTheirOwnTime) {
  List("first", Source::kJitdump, 1s, 1s);
  List("second", Source::kJitdump, 5s, 5s);
  List("neighbour", Source::kJitdump, 6s, 6s, {Address(0x1011), 8});
  EXPECT_EQ(NameAt(4s), "first");
  EXPECT_EQ(NameAt(7s), "second");
}

TEST_F(Owners, ASampleFromWhileAnUndatedOwnerCameHasNoName) {
  List("first", Source::kPerfMap, 0s, 1s);
  List("second", Source::kPerfMap, 4s, 6s);
  EXPECT_EQ(NameAt(3s), "first");
  EXPECT_EQ(NameAt(5s), "");
  EXPECT_EQ(NameAt(7s), "second");
}

TEST_F(Owners, AListingAtExitNamesOnlyTheCodeThatWasStillThere) {
  List("last", Source::kPerfMap, 0s, 9s);
  EXPECT_EQ(NameAt(2s), "last");
  place.is_replaced = true;
  place.last_seen_at = 3s;
  EXPECT_EQ(NameAt(2s), "");
}

TEST_F(Owners, NewCodeThatIsNotListedDoesNotGetTheOldName) {
  List("old", Source::kPerfMap, 0s, 1s);
  place.came_after = 3s;
  EXPECT_EQ(NameAt(4s), "");
}

TEST_F(Owners, AJitdumpBeatsAPerfMapUnlessThatHasNewerCode) {
  List("dumped", Source::kJitdump, 1s, 1s);
  List("mapped", Source::kPerfMap, 0s, 2s);
  List("not yet dumped", Source::kPerfMap, 4s, 5s, {Address(0x1008), 0x20});
  EXPECT_EQ(NameAt(3s), "dumped");
  EXPECT_EQ(NameAt(6s), "not yet dumped");
}

TEST_F(Owners, CodeKeepsItsNameWhenItMovesAndOnlyReplacedOwnersAreForgotten) {
  List("stale", Source::kJitdump, 1s, 1s);
  List("moved", Source::kJitdump, 2s, 2s, {Address(0x8000), 0x100});
  owners.Add({{{Address(0x1000), 0x100}}, Address(0x8000), Source::kJitdump, 3s, 3s});
  owners.ForgetReplaced(2s);
  EXPECT_EQ(NameAt(2s), "stale");
  owners.ForgetReplaced(4s);
  EXPECT_THAT(owners.AllAt(place.address), testing::SizeIs(1));
  EXPECT_EQ(NameAt(4s), "moved");
}

std::string Parsed(const char* file, const char* listed) {
  SourceFunction function{listed};
  const Tier tier = ParseListedName(*FindRuntime(file), function);
  return function.name + '|' + function.file + '|' + std::to_string(function.line) + '|' +
         std::string(ToString(tier));
}

TEST(RuntimeNames, GiveOneFunctionForAllOfItsTiers) {
  const auto cases = std::to_array<std::array<const char*, 3>>({
      {"dotnet", "int32 [Zoo] Zoo::fib(int32)[QuickJitted]", "Zoo::fib||0|baseline"},
      {"dotnet", "int32[] [Zoo] Zoo::fib(class [A]B)[OptimizedTier1OSR]", "Zoo::fib||0|optimized"},
      {"dotnet", "stub<2> Allocate<PRECODE_STUB>", "Allocate<PRECODE_STUB>||0|stub"},
      {"dartvm", "::_fib", "fib||0|baseline"},
      {"dartvm", "*::_fib", "fib||0|optimized"},
      {"dartvm", "WriteBarrier", "WriteBarrier||0|stub"},
      {"deno", "JS:~fib file:///a b.js:3:13", "fib|file:///a b.js|3|interpreted"},
      {"deno", "JS:o+'get x /a.js:3:13", "get x|/a.js|3|optimized"},
      {"deno", "JS:^ ext:core/a.js:5:1", "(anonymous)|ext:core/a.js|5|baseline"},
      {"beam.smp", "$zoo:fib/1-CodeInfoPrologue", "zoo:fib/1||0|jit"},
      {"java", "int Zoo.fib(int, a.B)", "Zoo.fib||0|jit"},
      {"java", "I2C/C2I adapters", "I2C/C2I adapters||0|stub"},
      {"libjavascriptcoregtk-4.0.so.18", "JSC-FTL: fib#EoE7sP", "fib||0|optimized"},
      {"libjulia.so.1", "julia_fib_2_164", "fib_2||0|optimized"},
      {"php8.2", "TRACE-3$fib$4", "fib||0|jit"},
      {"ruby", "[JIT] block in f@a@b.rb:6", "block in f|a@b.rb|6|jit"},
      {"ruby", "of no known form", "of no known form||0|jit"},
  });
  for (const auto& [file, listed, expected] : cases) EXPECT_EQ(Parsed(file, listed), expected);
  EXPECT_EQ(FindRuntime("phpunit"), nullptr);
}

}  // namespace
}  // namespace vmp::internal
