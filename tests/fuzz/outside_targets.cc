#include "tests/fuzz/outside_targets.h"

#include <linux/perf_event.h>

#include "codemap/eh_frame/byte_reader.h"
#include "codemap/layouts.h"
#include "vm_profiler/export.h"
#include "vm_profiler/outside/agent_events.h"
#include "vm_profiler/outside/code/foreign_walks.h"
#include "vm_profiler/outside/system/perf_records.h"

namespace vmp::fuzz {
namespace {

using namespace internal;

constexpr Address kBase(0x10000);
constexpr Address kCode(0x1000);

std::string BytesOf(const auto&... values) { return (std::string(PartOf(values)) + ...); }

// The input is the whole of a process's memory, from kBase on. The log of changes reads as zeros.
class InputAsMemory final : public MemoryReader {
 public:
  explicit InputAsMemory(Bytes input) : input_(input) {}

  bool Read(Address from, std::span<uint8_t> to) const override {
    if (to.size() == sizeof(PublishedCodeMap::changes)) return true;
    const size_t offset = from - kBase;
    if (offset > input_.size() || to.size() > input_.size() - offset) return false;
    std::ranges::copy(input_.subspan(offset, to.size()), to.begin());
    return true;
  }

 private:
  Bytes input_;
};

// Lays out memory from kBase on.
struct MemoryBuilder {
  AddressRange Add(std::string_view part) {
    const AddressRange range{kBase + bytes.size(), part.size()};
    bytes.append(part).append(-part.size() % kWordSize, '\0');
    segments.append(PartOf(range)).append(part);
    return range;
  }

  // A function with one inlined call, whose frame is the outermost.
  Address AddRegion() {
    Region region{{kCode, 0x40}, {"f", "f.js", 1}};
    region.inlined_calls = {{{"g", "g.js", 5}, {2, 1}}};
    region.positions = {{CodeOffset{0}, {1, 1}}, {CodeOffset{4}, {6, 1}, InlinedCallIndex{0}}};
    const AddressRange source = Add(SourceMap::Pack(region));
    const PublishedTable table{Add(BytesOf(CodeOffset{0})), Add(BytesOf(PackedRule::Rare(0))),
                               Add(BytesOf(RareRule{layouts::Outermost()})),
                               Add(BytesOf(Add("0" /* DW_OP_lit0 */)))};
    return Add(BytesOf(PublishedRegion{.id = 1,
                                       .size = region.range.size,
                                       .rules = Add(BytesOf(table)).start,
                                       .layer = Raw(Layer::kRegion),
                                       .tier = Raw(Tier::kOptimized),
                                       .source_size = static_cast<uint32_t>(source.size),
                                       .source = source.start,
                                       .file = Add(BytesOf(Add("f.js"))).start}))
        .start;
  }

  std::string bytes;
  std::string segments;
};

Registers InTheRegion() {
  Registers registers;
  registers.set_pc(kCode + 8);
  registers.Set(cpu::kStackPointer, kBase);
  return registers;
}

// The start of a PublishedCodeMap comes first, and a thread's stacks second.
constexpr Address kStacks = kBase + offsetof(PublishedCodeMap, changes);

std::string SeedOfVmMemory() {
  MemoryBuilder memory{std::string(kStacks - kBase + sizeof(ThreadStacks), '\0')};
  const PublishedNode leaf{1, 1, {kCode}, {memory.AddRegion()}};
  std::array<Address, kLayerCount> roots;
  roots.fill(memory.Add(BytesOf(Address())).start);
  roots[Raw(Layer::kRegion)] = memory.Add(BytesOf(memory.Add(BytesOf(leaf)).start)).start;
  const std::string head = BytesOf(roots, uint64_t{1}, AddressRange{kBase, memory.bytes.size()});
  return memory.bytes.replace(0, head.size(), head);
}

bool WalkVmMemory(Bytes input) {
  const InputAsMemory process(input);
  CodeMap copy;
  RemoteCodeMap remote(process, kBase, copy);
  remote.ForgetWhatHasChanged();
  std::array<Frame, 16> frames;
  const WalkResult walk = WalkInPlace(copy, process, InTheRegion(), kStacks,
                                      std::bind_front(&RemoteCodeMap::Fetch, &remote), frames)
                              .result;
  for (const Frame& frame : std::span(frames).first(walk.frame_count)) {
    const bool is_described = copy.Describe(frame.location).has_value();
    if (walk.complete && frame.kind != Frame::Kind::kInterpreted && !is_described) std::abort();
  }
  return walk.complete;
}

// Each event of the input comes after its size.
std::string Event(EventKind kind, std::initializer_list<std::string> parts,
                  const std::string& stack = "") {
  std::string event = BytesOf(EventHeader{
      .thread = ThreadId{1}, .part_count = static_cast<uint8_t>(parts.size()), .kind = kind});
  for (const std::string& part : parts) event += BytesOf(EventPartSize{part.size()}) + part;
  return BytesOf(static_cast<uint16_t>(event.size() + stack.size())) + event + stack;
}

std::string SeedOfEvents() {
  MemoryBuilder memory;
  const RegionEvent region{kBase, RegionId{1}, kCode, memory.AddRegion()};
  const std::string stack = BytesOf(StackHeader{InTheRegion(), {}, 4, {kBase, kWordSize}}) +
                            "\1\1kv" + BytesOf(Address());
  const BlockEvent block{AllocationId{1}, 16, 1, 16};
  return Event(EventKind::kRegionAdded, {BytesOf(region), memory.segments}) +
         Event(EventKind::kSample, {BytesOf(SampleEvent{nanoseconds(1000)})}, stack) +
         Event(EventKind::kAllocation, {BytesOf(block), "type"}, stack) +
         Event(EventKind::kFree, {BytesOf(block)}) +
         Event(EventKind::kMarker, {BytesOf(MarkerEvent()), "name", "detail"}) +
         Event(EventKind::kCounter, {BytesOf(CounterEvent{5}), "counter"}) +
         Event(EventKind::kRegionMoved, {BytesOf(region)});
}

bool ApplyEvents(Bytes input) {
  const Plan plan{.allocation_interval = 1, .has_perf_events = true};
  MappedFiles files;
  Problems problems;
  FollowedProcess process(ProcessId{INT32_MAX}, "fuzzed", plan, files, problems, {});
  process.BeginProgram(nanoseconds::max());
  for (ByteReader reader(input); !reader.at_end();) {
    const Bytes bytes = reader.Bytes(reader.Read<uint16_t>());
    if (const auto event =
            AgentEvent::Parse({reinterpret_cast<const char*>(bytes.data()), bytes.size()}))
      ApplyAgentEvent(*event, nanoseconds(1), plan, /*is_recording=*/true, process);
  }
  return Summarize(process.TakeWindow(nanoseconds(2))).find("Complete stacks: 1 of 1") !=
         std::string::npos;
}

// The kernel makes these, but the paths and names in them are the program's.
bool ParseRecord(Bytes input) { return ParsePerfRecord(input, /*keep_stack=*/true).has_value(); }

}  // namespace

std::vector<Target> OutsideTargets() {
  const std::string mapping =
      BytesOf(perf_event_header{PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_BUILD_ID}, uint64_t{1},
              AddressRange{kCode, 0x1000}, uint64_t{0}, std::array<uint64_t, 4>{20}) +
      "/lib/a.so" + std::string(23, '\0');
  return {{"vm_memory", WalkVmMemory, SeedOfVmMemory()},
          {"agent_events", ApplyEvents, SeedOfEvents()},
          {"perf_records", ParseRecord, mapping}};
}

}  // namespace vmp::fuzz
