#include "vm_profiler/outside/code/announced_code.h"

#include <gmock/gmock.h>

#include "codemap/internal/registry.h"
#include "codemap/layouts.h"
#include "vm_profiler/outside/code/process_code.h"

namespace vmp::internal {
namespace {

constexpr Address kStart{0x10000};

[[gnu::noinline]] int FunctionWithAFrame(int (*callee)()) { return callee() + callee(); }

// The job as it would reach `vmp`.
std::optional<InferenceJob> SentAndParsed(const InferenceJob& job) {
  static std::optional<InferenceJob> parsed;
  job.Serialize([](std::span<const EventPart> parts) {
    parsed = InferenceJob::Parse({parts[0], parts[1], parts[2], parts[3]});
    return true;
  });
  return parsed;
}

class DeferredInference : public testing::Test {
 protected:
  // Announces a region with no rules, as the library in a program would.
  void Announce() {
    CodeMap programs;
    const RegionId id = programs.Add({{kStart, job.code.size()}, {"f"}, Tier::kJit}).value();
    const RegionRecord& record = *CodeMapAccess::Of(programs).Find(kStart).region;
    std::string segments;
    for (const AddressRange range :
         {AddressRange{Address::Of(&record), sizeof(PublishedRegion)},
          AddressRange{Address::Of(record.packed_source), record.source_size},
          AddressRange{Address::Of(record.file), sizeof *record.file}})
      segments.append(PartOf(range)).append(range.start.As<const char>(), range.size);
    event = {.id = id, .start = kStart, .record = Address::Of(&record)};
    code.AddRegion(event, segments);
  }

  void ExpectRulesOfJobAt(Address start, const CodeMap& in) const {
    const UnwindTable expected = job.Run();
    ASSERT_GT(expected.row_count(), 2);
    for (uint32_t offset = 0; offset < job.code.size(); ++offset)
      EXPECT_EQ(CodeMap::Reader(in).RuleAt(start + offset), expected.RuleAt(CodeOffset{offset}));
  }

  bool IsPending() const { return CodeMapAccess::Of(map).Find(kStart).pending != nullptr; }

  InferenceJob job{.address = kStart,
                   .code = {Address::Of(&FunctionWithAFrame).As<const char>(), 64},
                   .options = {.entries = {{{}, layouts::AtEntry()}}},
                   .calls_in_whole_frame = {CodeOffset{63}},
                   .whole_frame = {Cfa::At(cpu::kStackPointer, 4096), Location::AtCfa(-8)}};
  MappedFiles files;
  ProcessCode process{ThisProcessId(), files,
                      [](const std::string& problem) { FAIL() << problem; }};
  CodeMap& map = process.map();
  AnnouncedCode& code = process.announced();
  RegionEvent event;
};

TEST_F(DeferredInference, GivesTheSameRulesOnceAWalkAsksForOne) {
  code.AddInferenceJob(SentAndParsed(job).value_or(InferenceJob()));
  Announce();
  ASSERT_TRUE(code.Apply() && code.Apply());
  EXPECT_TRUE(IsPending());
  ExpectRulesOfJobAt(kStart, map);
  EXPECT_EQ(CodeMap::Reader(map).RuleAt(kStart + 63), job.whole_frame);
}

// The cache does not hold a root's rule, so each walk would read that from the job again.
TEST_F(DeferredInference, AWalkImportsARuleThatTheCacheCannotHold) {
  job.whole_frame = layouts::Outermost();
  code.AddInferenceJob(job);
  Announce();
  process.PrepareFor(MonotonicTime());
  EXPECT_TRUE(IsPending());

  Registers registers;
  registers.set_pc(kStart + 63);
  registers.Set(cpu::kStackPointer, Address(0x800000));
  const std::vector<uint8_t> stack(256);
  EXPECT_TRUE(process.WalkPerfCopy(registers, stack, [](Address) { return true; }).complete);
  EXPECT_FALSE(IsPending());
  ExpectRulesOfJobAt(kStart, map);
}

TEST_F(DeferredInference, FollowsAMoveAndAFork) {
  code.AddInferenceJob(job);
  Announce();
  event.start = kStart + 0x1000;
  code.MoveRegion(event);
  CodeMap childs_map;
  AnnouncedCode child(process.target(), childs_map);
  child.InheritFrom(code);
  ASSERT_TRUE(code.Apply() && child.Apply());
  ExpectRulesOfJobAt(event.start, map);
  ExpectRulesOfJobAt(event.start, childs_map);
}

TEST_F(DeferredInference, DoesNotPassToLaterCodeAtTheSameAddress) {
  code.AddInferenceJob(job);
  Announce();
  code.RemoveRegion(event);
  Announce();
  ASSERT_TRUE(code.Apply());
  EXPECT_TRUE(CodeMap::Reader(map).Find(kStart));
  EXPECT_FALSE(CodeMap::Reader(map).RuleAt(kStart));
}

TEST_F(DeferredInference, AJobOfJunkGivesNoRules) {
  const std::string junk(sizeof(InferOptions::Entry) + 32, '\xee');
  EXPECT_FALSE(InferenceJob::Parse({"short", junk, junk, junk}));
  EXPECT_EQ(InferenceJob::Parse({junk, junk, junk, junk}).value_or(job).Run().row_count(), 0);
}

}  // namespace
}  // namespace vmp::internal
