// Writes pprof's format, which profile.proto in the pprof project defines.
#include <algorithm>
#include <protozero/pbf_builder.hpp>

#include "vm_profiler/export/formats.h"
#include "vm_profiler/export/interner.h"
#include "vm_profiler/export/pprof_fields.h"
#include "vm_profiler/export/text.h"
#include "vm_profiler/export/weights.h"
#include "vm_profiler/images/image.h"

namespace vmp::internal {
namespace {

using protozero::pbf_builder;
using Metric = Profile::Metric;
using namespace pprof;

// pprof's ids start at 1, whereas the profile's indexes start at 0.
uint64_t IdOf(auto index) { return uint64_t{Raw(index)} + 1; }

class PprofWriter {
 public:
  explicit PprofWriter(const Profile& profile) : profile_(profile) { strings_(""); }

  std::string Write() && {
    WriteSampleTypes();
    out_.add_int64(ProfileField::kTimeNanos,
                   std::chrono::nanoseconds(profile_.start_time.time_since_epoch()).count());
    out_.add_int64(ProfileField::kDurationNanos, profile_.duration.count());
    for (const Profile::Thread& thread : profile_.threads) {
      WriteSamples(thread);
      WriteAllocations(thread);
    }
    for (size_t i = 0; i < locations_.values().size(); ++i)
      WriteLocation(i + 1, locations_.values()[i]);
    for (size_t i = 0; i < profile_.functions.size(); ++i)
      WriteFunction(static_cast<FunctionIndex>(i));
    // pprof takes the first mapping for the main program, so write that one first.
    for (const bool is_program : {true, false}) {
      for (size_t i = 0; i < profile_.modules.size(); ++i) {
        if ((FileName(profile_.modules[i].path) == profile_.program) == is_program)
          WriteMapping(static_cast<ModuleIndex>(i));
      }
    }
    WriteDetails();
    WriteKeptCode();
    for (const std::string& text : strings_.values()) out_.add_string(ProfileField::kString, text);
    return std::move(bytes_);
  }

 private:
  uint64_t String(std::string_view text) { return strings_(ValidUtf8(text)); }

  void WriteValueType(ProfileField field, std::string_view type, const char* unit) {
    pbf_builder<ValueTypeField> message(out_, field);
    message.add_uint64(ValueTypeField::kType, String(type));
    message.add_uint64(ValueTypeField::kUnit, String(unit));
  }

  bool has_heap() const { return profile_.allocation_interval != 0; }
  bool has_time() const { return profile_.clock != Clock::kNone || !has_heap(); }
  bool has_counts() const { return !profile_.counted_unit.empty(); }
  // Each allocation would take too much room, and without them a stretch of time has no meaning.
  bool has_each_sample() const { return !profile_.is_aggregated && !has_heap(); }

  void WriteSampleTypes() {
    const char* time = profile_.clock == Clock::kWall ? "wall" : "cpu";
    if (has_counts()) {
      WriteValueType(ProfileField::kSampleType, profile_.counted_unit, "count");
    } else if (has_time()) {
      WriteValueType(ProfileField::kSampleType, "samples", "count");
      WriteValueType(ProfileField::kSampleType, time, "nanoseconds");
      WriteValueType(ProfileField::kPeriodType, time, "nanoseconds");
      out_.add_int64(ProfileField::kPeriod, profile_.interval.count());
    } else {
      WriteValueType(ProfileField::kPeriodType, "space", "bytes");
      out_.add_uint64(ProfileField::kPeriod, profile_.allocation_interval);
    }
    if (!has_heap()) return;
    WriteValueType(ProfileField::kSampleType, "alloc_objects", "count");
    WriteValueType(ProfileField::kSampleType, "alloc_space", "bytes");
    WriteValueType(ProfileField::kSampleType, "inuse_objects", "count");
    WriteValueType(ProfileField::kSampleType, "inuse_space", "bytes");
    const char* bytes = profile_.metric == Metric::kLiveBytes ? "inuse_space" : "alloc_space";
    out_.add_uint64(ProfileField::kDefaultSampleType,
                    String(profile_.metric == Metric::kTime && has_time() ? time : bytes));
  }

  // The values of one pprof sample, as pairs of a count and an amount.
  struct Values {
    std::array<int64_t, 2> time{};
    std::array<int64_t, 4> heap{};  // The allocated pair, then the live pair.
    std::vector<const Profile::Sample*> each;
  };

  void WriteSamples(const Profile::Thread& thread) {
    using Quality = Profile::Sample::Quality;
    std::map<std::tuple<StackIndex, LabelSetIndex, Quality, WalkEnd>, Values> totals;
    for (const Profile::Sample& sample : thread.samples) {
      Values& values = totals[{sample.stack, sample.labels, sample.quality, sample.end}];
      auto& [count, weight] = values.time;
      if (sample.quality != Quality::kNoStack) count += sample.count;
      weight += sample.weight;
      if (has_each_sample()) values.each.push_back(&sample);
    }
    for (const auto& [key, values] : totals)
      WriteSample(thread, std::get<StackIndex>(key), profile_[std::get<LabelSetIndex>(key)],
                  values);
  }

  static void WriteEach(std::span<const Profile::Sample* const> samples,
                        pbf_builder<SampleField>& message) {
    if (samples.empty()) return;
    std::vector<int64_t> numbers;
    std::chrono::nanoseconds last{};
    for (const Profile::Sample* sample : samples) {
      const std::chrono::nanoseconds gap = sample->time - std::exchange(last, sample->time);
      numbers.insert(numbers.end(), {gap.count(), sample->weight, sample->cpu_time.count()});
    }
    message.add_packed_int64(SampleField::kEach, numbers.begin(), numbers.end());
    message.add_uint64(SampleField::kQuality, Raw(samples[0]->quality));
    message.add_uint64(SampleField::kEnd, Raw(samples[0]->end));
  }

  void WriteAllocations(const Profile::Thread& thread) {
    struct Total {
      double count = 0;
      int64_t bytes = 0;
    };
    std::map<std::tuple<StackIndex, LabelSetIndex, Profile::Heap, TypeIndex>,
             std::pair<Total, Total>>
        totals;
    for (const Profile::Allocation& block : thread.allocations) {
      auto& [allocated, live] = totals[{block.stack, block.labels, block.heap, block.type}];
      const auto add = [&block](Total& total) {
        total = {total.count + block.count, total.bytes + block.estimated_bytes()};
      };
      if (CountsTowards(block, Metric::kAllocatedBytes)) add(allocated);
      if (CountsTowards(block, Metric::kLiveBytes)) add(live);
    }
    for (const auto& [key, total] : totals) {
      const auto [stack, label_set, heap, type] = key;
      const auto [allocated, live] = total;
      Profile::LabelSet labels = profile_[label_set];
      labels.emplace("heap", heap == Profile::Heap::kNative ? "native" : "managed");
      if (type != TypeIndex::kNone) labels.emplace("type", NameOrAnonymous(profile_[type]));
      WriteSample(thread, stack, std::move(labels),
                  {.heap = {std::llround(allocated.count), allocated.bytes,
                            std::llround(live.count), live.bytes}});
    }
  }

  // If the embedder uses one of our label keys, its value wins, since emplace does not overwrite.
  void WriteSample(const Profile::Thread& thread, StackIndex stack, Profile::LabelSet labels,
                   const Values& values) {
    pbf_builder<SampleField> message(out_, ProfileField::kSample);
    const std::vector<uint64_t> ids = LocationIds(stack);
    message.add_packed_uint64(SampleField::kLocationIds, ids.begin(), ids.end());
    std::vector<int64_t> row;
    if (has_counts()) {
      row.push_back(values.time[1] / profile_.interval.count());
    } else if (has_time()) {
      std::ranges::copy(values.time, std::back_inserter(row));
    }
    if (has_heap()) std::ranges::copy(values.heap, std::back_inserter(row));
    message.add_packed_int64(SampleField::kValues, row.begin(), row.end());
    WriteEach(values.each, message);

    if (thread.process_id != 0) {
      labels.emplace("process", NameOrAnonymous(thread.program));
      labels.emplace("process_id", std::to_string(thread.process_id));
    }
    labels.emplace("thread", NameOrAnonymous(thread.name));
    labels.emplace("thread_id", std::to_string(Raw(thread.id)));
    const Profile::Frame& leaf = profile_[profile_[stack].frame];
    if (profile_[leaf.function].kind != Profile::Function::Kind::kNote)
      labels.emplace("tier", ToString(leaf.tier));
    for (const auto& [name, value] : labels) {
      pbf_builder<LabelField> label(message, SampleField::kLabel);
      label.add_uint64(LabelField::kKey, String(name));
      label.add_uint64(LabelField::kString, String(value));
    }
  }

  // Returns a stack's location ids, leaf first. One location holds a frame and all that is inlined
  // into it, innermost first.
  std::vector<uint64_t> LocationIds(StackIndex stack) {
    std::vector<uint64_t> ids;
    while (stack != StackIndex::kNone) {
      auto& [id, caller] = location_of_stack_[Raw(stack)];
      if (id == 0) {
        std::vector<FrameIndex> frames;
        caller = stack;
        do {
          frames.push_back(profile_[caller].frame);
          caller = profile_[caller].caller;
        } while (profile_[frames.back()].inline_depth > 0 && caller != StackIndex::kNone);
        id = locations_(frames) + 1;
      }
      ids.push_back(id);
      stack = caller;
    }
    return ids;
  }

  void WriteLocation(uint64_t id, const std::vector<FrameIndex>& frames) {
    pbf_builder<LocationField> message(out_, ProfileField::kLocation);
    message.add_uint64(LocationField::kId, id);
    const Profile::Frame& outermost = profile_[frames.back()];
    if (const ModuleIndex module = profile_[outermost.function].module;
        module != ModuleIndex::kNone) {
      message.add_uint64(LocationField::kMappingId, IdOf(module));
      if (outermost.address != 0)
        message.add_uint64(LocationField::kAddress,
                           profile_[module].bias.value() + outermost.address);
    }
    message.add_uint64(LocationField::kTier, Raw(outermost.tier));
    message.add_uint64(LocationField::kProvenance, Raw(outermost.provenance));
    if (const Profile::Frame& innermost = profile_[frames[0]]; innermost.code != CodeIndex::kNone) {
      message.add_uint64(LocationField::kCode, IdOf(innermost.code));
      message.add_uint64(LocationField::kCodeOffset, Raw(innermost.code_offset));
    }
    for (const FrameIndex index : frames) {
      pbf_builder<LineField> line(message, LocationField::kLine);
      line.add_uint64(LineField::kFunctionId, IdOf(profile_[index].function));
      line.add_uint64(LineField::kLine, profile_[index].position.line);
      line.add_uint64(LineField::kColumn, profile_[index].position.column);
    }
  }

  // The system name is left out, so that pprof does not demangle or shorten the name.
  void WriteFunction(FunctionIndex index) {
    pbf_builder<FunctionField> message(out_, ProfileField::kFunction);
    message.add_uint64(FunctionField::kId, IdOf(index));
    message.add_uint64(FunctionField::kName, String(NameOrAnonymous(profile_[index].name)));
    message.add_uint64(FunctionField::kFile, String(profile_[index].file));
    message.add_uint64(FunctionField::kStartLine, profile_[index].line);
    message.add_uint64(FunctionField::kKind, Raw(profile_[index].kind));
  }

  void WriteMapping(ModuleIndex index) {
    pbf_builder<MappingField> message(out_, ProfileField::kMapping);
    message.add_uint64(MappingField::kId, IdOf(index));
    // pprof expects what the kernel would list, which begins at a page.
    constexpr uint64_t kPageSize = 4096;
    const Profile::Module& module = profile_[index];
    const uint64_t start = module.mapping.start.value();
    const uint64_t into_page = std::min(start % kPageSize, module.file_offset);
    message.add_uint64(MappingField::kStart, start - into_page);
    message.add_uint64(MappingField::kLimit, start + module.mapping.size);
    message.add_uint64(MappingField::kFileOffset, module.file_offset - into_page);
    message.add_uint64(MappingField::kFile, String(profile_[index].path));
    message.add_uint64(MappingField::kBuildId, String(HexDigits(profile_[index].build_id)));
    // Mark the mapping as symbolized. Otherwise pprof would open the file and name its code again.
    using enum MappingField;
    for (const MappingField flag : {kHasFunctions, kHasFiles, kHasLines, kHasInlineFrames})
      message.add_bool(flag, true);
  }

  void WriteDetails() {
    pbf_builder<DetailsField> message(out_, ProfileField::kDetails);
    message.add_string(DetailsField::kProgram, profile_.program);
    message.add_int64(DetailsField::kProcessId, profile_.process_id);
    message.add_uint64(DetailsField::kClock, Raw(profile_.clock));
    message.add_string(DetailsField::kCpu, std::string(cpu::kName));
    message.add_bool(DetailsField::kHasEachSample, has_each_sample());
    message.add_bool(DetailsField::kKeepsCode, profile_.keeps_code);
    message.add_uint64(DetailsField::kAllocationInterval, profile_.allocation_interval);
    Profile::Counts counts;
    std::set<std::string> warnings = profile_.warnings;
    for (const Profile::Thread& thread : profile_.threads) {
      counts += thread.counts;
      if (!thread.failure.empty()) warnings.insert("a thread was not sampled: " + thread.failure);
    }
    message.add_uint64(DetailsField::kLostToFullBuffer, counts.lost_to_full_buffer);
    message.add_uint64(DetailsField::kLostToOverload, counts.lost_to_overload);
    for (const std::string& warning : warnings) message.add_string(DetailsField::kWarning, warning);
  }

  // Scripts' texts go along only with their code, since they are for its listings.
  void WriteKeptCode() {
    if (profile_.code.empty()) return;
    for (const auto& [start, bytes] : profile_.code) {
      pbf_builder<CodeField> message(out_, ProfileField::kCode);
      message.add_uint64(CodeField::kStart, start.value());
      message.add_bytes(CodeField::kBytes, reinterpret_cast<const char*>(bytes.data()),
                        bytes.size());
    }
    for (const auto& [file, text] : profile_.script_sources) {
      pbf_builder<SourceField> message(out_, ProfileField::kSource);
      message.add_string(SourceField::kFile, ValidUtf8(file));
      message.add_string(SourceField::kText, *text);
    }
  }

  const Profile& profile_;
  std::string bytes_;
  pbf_builder<ProfileField> out_{bytes_};
  Interner<std::string> strings_;
  Interner<std::vector<FrameIndex>> locations_;
  // For each stack, caches the id of its leaf location (0 until known) and the stack beneath that
  // location.
  std::vector<std::pair<uint64_t, StackIndex>> location_of_stack_{profile_.stacks.size()};
};

}  // namespace

std::string ToPprof(const Profile& profile) { return PprofWriter(profile).Write(); }

}  // namespace vmp::internal
