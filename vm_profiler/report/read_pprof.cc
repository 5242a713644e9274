#include <algorithm>
#include <charconv>

#include "vm_profiler/export/pprof_fields.h"
#include "vm_profiler/images/image.h"
#include "vm_profiler/report/pprof_frames.h"
#include "vm_profiler/report/readers.h"

namespace vmp::internal {
namespace {

using namespace pprof;
using std::chrono::nanoseconds;
using Metric = Profile::Metric;
using Quality = Profile::Sample::Quality;

// Zero if it is not a unit of time.
int64_t NanosecondsIn(std::string_view unit) {
  int64_t scale = 1;
  for (const std::string_view name : {"nanoseconds", "microseconds", "milliseconds", "seconds"}) {
    if (unit == name) return scale;
    scale *= 1000;
  }
  return 0;
}

// Times are kept far enough from the limit that adding two cannot overflow.
nanoseconds AsTime(uint64_t number) { return nanoseconds(number < uint64_t{1} << 62 ? number : 0); }

std::optional<std::string> Take(Profile::LabelSet& labels, const char* key) {
  auto taken = labels.extract(key);
  return taken.empty() ? std::nullopt : std::optional(std::move(taken.mapped()));
}

int64_t AsId(const std::string& text) {
  int64_t id = 0;
  std::from_chars(text.data(), text.data() + text.size(), id);
  return id;
}

class PprofReader {
 public:
  explicit PprofReader(std::string_view bytes) : file_(bytes) {}

  Profile Read() && {
    if (file_.Parts(ProfileField::kSampleType).empty())
      throw BadProfile("it is neither a pprof file nor folded stacks");
    ChooseColumns();
    ReadDetails();
    const std::vector<std::string_view> samples = file_.Parts(ProfileField::kSample);
    for (const std::string_view bytes : samples) {
      const PprofMessage sample(bytes);
      const std::vector<uint64_t> locations = sample.Numbers(SampleField::kLocationIds);
      const std::optional<Tier> tier = TierNamed(LabelsOf(sample)["tier"]);
      if (tier && !locations.empty()) frames_.NoteLeaf(locations[0], *tier);
    }
    for (const std::string_view bytes : samples) ReadSample(PprofMessage(bytes));
    Finish();
    return std::move(profile());
  }

 private:
  struct Type {
    std::string_view name;
    std::string_view unit;
  };
  // An index into a sample's values.
  using Column = std::optional<size_t>;

  Profile& profile() { return builder_.profile(); }

  Type ReadType(std::string_view bytes) const {
    const PprofMessage type(bytes);
    return {frames_.String(type.Number(ValueTypeField::kType)),
            frames_.String(type.Number(ValueTypeField::kUnit))};
  }

  Column ColumnNamed(std::string_view name) const {
    const auto found = std::ranges::find(types_, name, &Type::name);
    return found != types_.end() ? Column(found - types_.begin()) : std::nullopt;
  }

  // A file has its time, its heap, or both. Failing those, its default type is read as a plain
  // count.
  void ChooseColumns() {
    for (const std::string_view bytes : file_.Parts(ProfileField::kSampleType))
      types_.push_back(ReadType(bytes));
    const size_t preferred =
        ColumnNamed(frames_.String(file_.Number(ProfileField::kDefaultSampleType)))
            .value_or(types_.size() - 1);
    for (size_t i = 0; i < types_.size(); ++i) {
      if (NanosecondsIn(types_[i].unit) != 0 && weight_ != preferred) weight_ = i;
    }
    allocated_ = {ColumnNamed("alloc_objects"), ColumnNamed("alloc_space")};
    live_ = {ColumnNamed("inuse_objects"), ColumnNamed("inuse_space")};
    const Type period_type = ReadType(file_.Part(ProfileField::kPeriodType));
    const auto period =
        static_cast<int64_t>(std::min<uint64_t>(file_.Number(ProfileField::kPeriod), INT32_MAX));
    profile().interval =
        nanoseconds(std::max<int64_t>(period * NanosecondsIn(period_type.unit), 1));

    if (allocated_.bytes || live_.bytes) {
      has_period_in_bytes_ = period_type.unit == "bytes";
      profile().allocation_interval = std::max<int64_t>(period, 1);
      if (weight_ != preferred)
        profile().metric = live_.bytes == preferred ? Metric::kLiveBytes : Metric::kAllocatedBytes;
      if (!weight_) profile().clock = Clock::kNone;
    } else if (!weight_) {
      weight_ = preferred;
    }
    if (!weight_) return;
    nanoseconds_in_unit_ = NanosecondsIn(types_[*weight_].unit);
    profile().clock = types_[*weight_].name == "cpu" ? Clock::kCpu : Clock::kWall;
    const auto count = std::ranges::find(types_, "count", &Type::unit);
    if (count != types_.end() && !count->name.ends_with("_objects"))
      count_ = count - types_.begin();
  }

  void ReadDetails() {
    profile().start_time += std::chrono::duration_cast<std::chrono::system_clock::duration>(
        AsTime(file_.Number(ProfileField::kTimeNanos)));
    profile().duration = AsTime(file_.Number(ProfileField::kDurationNanos));
    profile().is_aggregated = details_.Number(DetailsField::kHasEachSample) == 0;
    profile().program = details_.Part(DetailsField::kProgram);
    if (profile().program.empty() && !profile().modules.empty())
      profile().program = FileName(profile().modules[0].path);
    profile().process_id = static_cast<int64_t>(details_.Number(DetailsField::kProcessId));
    profile().clock =
        AsEnumerator(details_.Find(DetailsField::kClock), Clock::kNone).value_or(profile().clock);
    for (const std::string_view warning : details_.Parts(DetailsField::kWarning))
      profile().warnings.emplace(warning);
    if (details_.Number(DetailsField::kKeepsCode) != 0) ReadKeptCode();
  }

  void ReadKeptCode() {
    if (const std::string_view made_on = details_.Part(DetailsField::kCpu);
        made_on != std::string(cpu::kName)) {
      profile().warnings.insert("the machine code is for " + std::string(made_on) +
                                ", so only a vmp for that CPU can show it");
      return;
    }
    profile().keeps_code = true;
    for (const std::string_view bytes : file_.Parts(ProfileField::kCode)) {
      const PprofMessage code(bytes);
      const std::string_view kept = code.Part(CodeField::kBytes);
      profile().code.push_back(
          {Address(code.Number(CodeField::kStart)), {kept.begin(), kept.end()}});
    }
    for (const std::string_view bytes : file_.Parts(ProfileField::kSource)) {
      const PprofMessage source(bytes);
      profile().script_sources.emplace(
          source.Part(SourceField::kFile),
          std::make_shared<const std::string>(source.Part(SourceField::kText)));
    }
  }

  // Numeric labels, such as a block's size, are not for selecting by.
  Profile::LabelSet LabelsOf(const PprofMessage& sample) const {
    Profile::LabelSet labels;
    for (const std::string_view bytes : sample.Parts(SampleField::kLabel)) {
      const PprofMessage label(bytes);
      if (!label.Find(LabelField::kString)) continue;
      labels.emplace(frames_.String(label.Number(LabelField::kKey)),
                     frames_.String(label.Number(LabelField::kString)));
    }
    return labels;
  }

  // Takes the labels that our exporter makes of a thread.
  Profile::Thread& TakeThread(Profile::LabelSet& labels) {
    const std::optional<std::string> id = Take(labels, "thread_id");
    if (!id) return builder_.AddThread(ThreadId{}, 0, "all threads");
    const int64_t process = AsId(Take(labels, "process_id").value_or(""));
    Profile::Thread& thread = builder_.AddThread(
        ThreadId{AsId(*id)}, static_cast<uint64_t>(process), Take(labels, "thread").value_or(""));
    thread.process_id = process;
    if (process != 0) thread.program = Take(labels, "process").value_or("");
    return thread;
  }

  void ReadSample(const PprofMessage& message) {
    const std::vector<uint64_t> values = message.Numbers(SampleField::kValues);
    if (values.size() != types_.size())
      throw BadProfile("a sample has another number of values than the file has types");
    const auto value = [&values](Column column) {
      return column ? static_cast<int64_t>(values[*column]) : 0;
    };

    Profile::LabelSet labels = LabelsOf(message);
    const std::optional<Tier> tier =
        labels.contains("tier") ? TierNamed(labels["tier"]) : std::nullopt;
    if (tier) labels.erase("tier");
    Profile::Thread& thread = TakeThread(labels);
    Profile::Allocation block;
    if (const std::optional<std::string> heap =
            profile().allocation_interval != 0 ? Take(labels, "heap") : std::nullopt) {
      block.heap = heap == "managed" ? Profile::Heap::kManaged : Profile::Heap::kNative;
      if (const std::optional<std::string> type = Take(labels, "type"))
        block.type = builder_.AddType(*type);
    }
    Profile::Sample sample{
        .stack = frames_.StackOf(message.Numbers(SampleField::kLocationIds), tier),
        .labels = builder_.AddLabelSet(labels)};
    builder_.JudgeByNotes(sample);

    if (!profile().is_aggregated) {
      AddEachSample(message, sample, thread);
    } else if (value(weight_) != 0) {
      sample.weight = builder_.Weigh(value(weight_), std::max<int64_t>(nanoseconds_in_unit_, 1));
      const int64_t count = count_ ? value(count_) : sample.weight / profile().interval.count();
      sample.count = std::clamp<int64_t>(count, 1, sample.weight);
      thread.samples.push_back(sample);
    }

    // The file does not say which allocations are the live ones, so each total gets a block.
    block.stack = sample.stack;
    block.labels = sample.labels;
    block.complete = sample.quality == Quality::kComplete;
    block.carried_over = true;
    AddBlock(block, value(live_.objects), value(live_.bytes), thread);
    block.carried_over = false;
    block.freed_at = nanoseconds(0);
    AddBlock(block, value(allocated_.objects), value(allocated_.bytes), thread);
  }

  void AddEachSample(const PprofMessage& message, Profile::Sample sample, Profile::Thread& thread) {
    sample.quality = AsEnumerator(message.Find(SampleField::kQuality), Quality::kNoStack)
                         .value_or(sample.quality);
    sample.end =
        AsEnumerator(message.Find(SampleField::kEnd), WalkEnd::kBadChain).value_or(sample.end);
    const std::vector<uint64_t> numbers = message.Numbers(SampleField::kEach);
    for (size_t i = 0; i + 3 <= numbers.size(); i += 3) {
      sample.time = AsTime(numbers[i] + static_cast<uint64_t>(sample.time.count()));
      sample.weight = builder_.Weigh(static_cast<int64_t>(numbers[i + 1]));
      sample.cpu_time = std::min(AsTime(numbers[i + 2]), nanoseconds(sample.weight));
      thread.samples.push_back(sample);
    }
  }

  void AddBlock(Profile::Allocation block, int64_t objects, int64_t bytes,
                Profile::Thread& thread) {
    if (builder_.Weigh(bytes) == 0) return;
    smallest_total_ = std::min(smallest_total_, static_cast<uint64_t>(bytes));
    block.id = AllocationId{++block_count_};
    block.size = static_cast<uint64_t>(bytes / std::clamp<int64_t>(objects, 1, bytes));
    block.count = static_cast<double>(bytes) / static_cast<double>(block.size);
    thread.allocations.push_back(block);
  }

  void Finish() {
    // A file has one period, which may be of time. No sample stands for less than the interval.
    if (profile().allocation_interval != 0 && !has_period_in_bytes_) {
      const uint64_t own = details_.Number(DetailsField::kAllocationInterval);
      profile().allocation_interval = own != 0 ? own : smallest_total_;
    }
    if (weight_ && nanoseconds_in_unit_ == 0) builder_.CountIn(std::string(types_[*weight_].name));
    for (Profile::Thread& thread : profile().threads)
      std::ranges::stable_sort(thread.samples, {}, &Profile::Sample::time);
    if (profile().threads.empty()) return;
    profile().threads[0].counts = {
        .lost_to_full_buffer = details_.Number(DetailsField::kLostToFullBuffer),
        .lost_to_overload = details_.Number(DetailsField::kLostToOverload)};
  }

  struct HeapColumns {
    Column objects;
    Column bytes;
  };

  const PprofMessage file_;
  const PprofMessage details_{file_.Part(ProfileField::kDetails)};
  FileBuilder builder_;
  PprofFrames frames_{file_, builder_};
  std::vector<Type> types_;
  Column weight_;
  Column count_;
  int64_t nanoseconds_in_unit_ = 0;  // Of the weight. Zero if that is a plain count.
  HeapColumns allocated_;
  HeapColumns live_;
  uint64_t block_count_ = 0;
  uint64_t smallest_total_ = INT32_MAX;
  bool has_period_in_bytes_ = false;
};

}  // namespace

Profile ReadPprof(std::string_view bytes) try {
  return PprofReader(bytes).Read();
} catch (const protozero::exception&) {
  throw BadProfile("it is neither a pprof file nor folded stacks, or it is cut short");
}

}  // namespace vmp::internal
