#include "vm_profiler/discover/listing.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <fstream>

#include "codemap/layouts.h"
#include "tests/support/command.h"
#include "tests/support/results.h"
#include "vm_profiler/discover/jit_listings.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/profiler.h"
#include "vm_profiler/target/local_target.h"

namespace vmp::internal {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::ElementsAre;

// Feeds the bytes one at a time, as if each write had been caught half done.
std::vector<std::string> ParseSlowly(std::string_view bytes, const auto& parse) {
  std::vector<std::string> entries;
  std::string unread;
  for (const char byte : bytes) {
    for (const ListedCode& code : parse(unread += byte)) {
      const Region& region = code.region;
      std::string entry = ToHex(region.range.start.value()) + ' ' + ToHex(region.range.size) +
                          " <" + region.function.name + '>' + region.function.file;
      for (const PositionRow& row : region.positions)
        entry += ' ' + ToHex(Raw(row.start)) + ':' + std::to_string(row.position.line);
      entry.append(code.eh_frame.begin(), code.eh_frame.end());
      if (!code.eh_frame.empty()) entry += " at " + ToHex(code.eh_frame_address.value());
      if (code.moved_from) entry += " from " + ToHex(code.moved_from.value_or(Address()).value());
      entries.push_back(entry);
    }
  }
  return entries;
}

TEST(PerfMap, TakesWhatRealJitsWrite) {
  EXPECT_THAT(
      ParseSlowly("\xef\xbb\xbf"
                  "10 1f a b:1 \n0x20 0X2F upper\r\n\n\r\n  3A\t4  tabs\n# note\n40 name\n5g 1 "
                  "bad\n60 1\n11111111111111111 1 long\n70 8 half",
                  ParsePerfMap),
      ElementsAre("0x10 0x1f <a b:1>", "0x20 0x2f <upper>", "0x3a 0x4 <tabs>", "0x60 0x1 <>"));
}

std::string Words(std::initializer_list<uint64_t> words) {
  return {reinterpret_cast<const char*>(words.begin()), words.size() * sizeof(uint64_t)};
}

std::string Record(uint64_t kind, const std::string& body) {
  return Words({kind | (16 + body.size()) << 32, 0}) + body;
}

TEST(Jitdump, TakesLoadsLinesAndMovesAndStopsAtNonsense) {
  const std::string header = Words({0x14a695444, 40, 0, 0, 0});
  const std::string end(1, '\0');
  const std::string load = Record(0, Words({0, 0x100, 0x100, 4, 1}) + "f" + end + "CODE");
  const std::string lines =
      Record(2, Words({0x100, 3, 0x100, 7}) + "a.js" + end + Words({0x102, 9}) + "a.js" + end +
                    Words({0x104, 1}) + "a.js" + end);
  const std::string cut_short = Record(0, Words({0, 0x300, 0x300, 99, 1}) + "g" + end);
  const auto parse = [](const std::string& bytes) {
    JitdumpParser parser;
    return ParseSlowly(bytes, [&parser](std::string& unread) { return parser.Parse(unread); });
  };
  EXPECT_THAT(parse(header + lines + Record(4, Words({9, 3, 0}) + "UNWINDhdr") +
                    Record(9, "other") + load + cut_short +
                    Record(1, Words({0, 0x200, 0x100, 0x200, 4, 1})) + load + Words({0, 0}) + load),
              ElementsAre("0x100 0x4 <f>a.js 0x0:7 0x2:9UNWIND at 0x108", "0x200 0x4 <> from 0x100",
                          "0x100 0x4 <f>"));
  EXPECT_THAT(parse("X" + header + load), ElementsAre());
}

TEST(Jitdump, TakesAnElfHeadersSizeOffLinesUnlessTheFileHasNone) {
  const std::string end(1, '\0');
  const auto function = [&](uint64_t first_line_at) {
    return Record(2, Words({0x100, 2, first_line_at, 2}) + "a" + end +
                         Words({first_line_at + 0x30, 9}) + "a" + end) +
           Record(0, Words({0, 0x100, 0x100, 0x80, 1}) + "f" + end + std::string(0x80, 'x'));
  };
  JitdumpParser parser;
  EXPECT_THAT(ParseSlowly(Words({0x14a695444, 40, 0, 0, 0}) + function(0x140) + function(0x100) +
                              function(0x140),
                          [&parser](std::string& unread) { return parser.Parse(unread); }),
              ElementsAre("0x100 0x80 <f>a 0x0:2 0x30:9", "0x100 0x80 <f>a 0x0:2 0x30:9",
                          "0x100 0x80 <f>a 0x40:2 0x70:9"));
}

std::string OwnPerfMap() { return PerfMapPath(ThisProcessId()); }

class Listings : public testing::Test {
 protected:
  void TearDown() override { fs::remove(OwnPerfMap()); }

  static void List(Address code, const std::string& name) {
    std::ofstream(OwnPerfMap(), std::ios::app) << ToHex(code.value()) << " 3 " << name << '\n';
  }

  std::string NameAt(Address code) {
    listings.Refresh(/*met_unknown_code=*/false);
    const auto description = map.Describe(CodeMap::Reader(map).Find(code).value_or(CodeLocation()));
    return description ? description->frames[0].function.name : "";
  }

  CodeMap map;
  CodeMap::NameKeeper names{map};
  LocalTarget process;
  JitListings listings{process, map};
};

TEST_F(Listings, CodeThatIsNotMappedGetsANameButNoRules) {
  const std::array<uint8_t, 3> code = {0x53, 0x5b, 0xc3};
  List(Address::Of(code.data()), "mapped");
  List(Address(4096), "gone");
  EXPECT_EQ(NameAt(Address(4096)), "gone");
  EXPECT_EQ(CodeMap::Reader(map).RuleAt(Address(4096)), std::nullopt);
  EXPECT_EQ(CodeMap::Reader(map).RuleAt(Address::Of(&code[2])), layouts::AtEntry());
}

TEST_F(Listings, AnOldFileIsIgnoredAndANewOneReadFromItsStart) {
  List(Address(4096), "of an earlier process");
  fs::last_write_time(OwnPerfMap(), fs::file_time_type::clock::now() - 1h);
  EXPECT_EQ(NameAt(Address(4096)), "");
  fs::resize_file(OwnPerfMap(), 0);
  List(Address(4096), "first name");
  EXPECT_EQ(NameAt(Address(4096)), "first name");
  fs::resize_file(OwnPerfMap(), 0);
  List(Address(4097), "second");
  EXPECT_EQ(NameAt(Address(4097)), "second");
  EXPECT_EQ(listings.ambiguous_regions().size(), 1);
}

TEST_F(Listings, ABlockThatIsEnteredWithItsFrameBuiltGetsNoInventedCaller) {
  const std::array<uint8_t, 5> code = {0xff, 0xe0, 0x90, 0x5b, 0xc3};  // jmp rax; nop; pop rbx; ret
  List(Address::Of(code.data()), "block");
  EXPECT_EQ(NameAt(Address::Of(code.data())), "block");
  EXPECT_EQ(CodeMap::Reader(map).RuleAt(Address::Of(code.data())), std::nullopt);
}

TEST_F(Listings, AMapThatIsRewrittenInPlaceIsReadAgain) {
  List(Address(4096), "old");
  EXPECT_EQ(NameAt(Address(4096)), "old");
  std::ofstream(OwnPerfMap(), std::ios::in) << "1000 3 rewritten\n2000 3 more\n";
  EXPECT_EQ(NameAt(Address(4096)), "rewritten");
  EXPECT_EQ(NameAt(Address(8192)), "more");
}

TEST_F(Listings, AnUnlinkedJitdumpAndAPerfMapAreBothRead) {
  const std::string path = test::NewDirectory() / ("jit-" + std::to_string(getpid()) + ".dump");
  std::ofstream(path) << Words({0x14a695444, 40, 0, 0, 0})
                      << Record(0, Words({0, 4096, 4096, 1, 1}) + std::string("dumped\0x", 8));
  const FileDescriptor file(open(path.c_str(), O_RDONLY));
  void* const page = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, file.number(), 0);
  const Mapping mapping({static_cast<uint8_t*>(page), 1});
  fs::remove(path);
  List(Address(8192), "mapped");
  listings.Refresh(/*met_unknown_code=*/true);
  EXPECT_EQ(NameAt(Address(4096)), "dumped");
  EXPECT_EQ(NameAt(Address(8192)), "mapped");
}

TEST_F(Listings, OurOwnMapHasWhatIsThereAddedAndMovedAndFollowsNoLink) {
  fs::create_symlink(test::NewDirectory() / "victim", OwnPerfMap());
  EXPECT_THAT(StartPerfMap(), FailsWith("cannot write /tmp/perf-"));
  fs::remove(OwnPerfMap());

  CodeMap& code = ProcessCodeMap();
  const RegionId early = code.Add({{Address(0x1000), 16}, {"f"}}).value();
  ASSERT_THAT(StartPerfMap(), IsOk());
  code.Add({{Address(0x2000), 32}, {"two\nlines"}, Tier::kStub}).value();
  code.Add({{Address(0x3000), 32}, {"bytecode"}, Tier::kInterpreted}).value();
  code.Move(early, Address(0x4000)).OrAbort();
  StopPerfMap();
  code.Add({{Address(0x5000), 16}, {"late"}}).value();
  EXPECT_EQ(test::ReadFile(OwnPerfMap()),
            "1000 10 f [baseline]\n2000 20 two lines [stub]\n4000 10 f [baseline]\n");
  EXPECT_EQ(NameAt(Address(0x1000)), "");
}

TEST(RegisterEhFrame, TakesASectionOrOneRecordAndRefusesWhatCannotBeRead) {
  const std::array<uint8_t, 3> code = {0x53, 0x5b, 0xc3};
  const Address start = Address::Of(code.data());
  const std::string common("\x14\0\0\0\0\0\0\0\1\0\1\x78\x10\x0c\7\x08\x90\1\0\0\0\0\0\0", 24);
  const std::string section =
      common + Words({20 | uint64_t{28} << 32, start.value(), code.size(), 0});
  for (const char* first : {section.data(), &section[common.size()]}) {
    ASSERT_THAT(RegisterEhFrame(first), IsOk());
    EXPECT_EQ(CodeMap::Reader(ProcessCodeMap()).RuleAt(start + 1).value_or(UnwindRule()).cfa.offset,
              16);
    DeregisterEhFrame(first);
    EXPECT_EQ(CodeMap::Reader(ProcessCodeMap()).Find(start), std::nullopt);
  }
  EXPECT_THAT(RegisterEhFrame(nullptr), FailsWith("cannot be read"));
}

}  // namespace
}  // namespace vmp::internal
