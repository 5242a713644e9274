#include "vm_profiler/profile/profile_merger.h"

#include <algorithm>
#include <utility>

#include "vm_profiler/profile/code_keeper.h"

namespace vmp::internal {
namespace {

using std::chrono::nanoseconds;
using Kind = Profile::Function::Kind;

// Copies a profile's stacks on demand, with all that they refer to.
class StackCopier {
 public:
  StackCopier(const Profile& from, ProfileBuilder& to, Symbolizers* symbolizers)
      : from_(from), to_(to), symbolizers_(symbolizers) {
    if (!from.keeps_code) return;
    for (const Profile::Thread& thread : from.threads) {
      for (const Profile::Sample& sample : thread.samples)
        is_running_[Raw(RunningFrameOf(from, sample.stack))] = true;
    }
  }

  StackIndex Copy(StackIndex stack) {
    std::vector<StackIndex> uncopied;
    for (StackIndex next = stack; next != StackIndex::kNone && CopyOf(next) == StackIndex::kNone;
         next = from_[next].caller) {
      uncopied.push_back(next);
    }
    for (size_t i = uncopied.size(); i-- > 0;) {
      const Profile::Stack& node = from_[uncopied[i]];
      stacks_[Raw(uncopied[i])] = to_.AddStack(CopyCallerOf(node), CopyFrame(node.frame));
    }
    return CopyOf(stack);
  }

 private:
  StackIndex CopyOf(StackIndex stack) const {
    return stack == StackIndex::kNone ? stack : stacks_[Raw(stack)];
  }

  // An interpreted frame hangs from its interpreter as a whole. Under whichever helper was inlined
  // at that moment, one script function would be scattered all over the tree.
  StackIndex CopyCallerOf(const Profile::Stack& node) {
    if (node.caller == StackIndex::kNone || from_[node.frame].tier != Tier::kInterpreted ||
        !NeedsName(from_[from_[node.caller].frame])) {
      return CopyOf(node.caller);
    }
    const Profile::Stack& interpreter = from_[node.caller];
    const FunctionIndex function = to_.profile()[CopyFrame(interpreter.frame)[0]].function;
    return to_.AddStack(
        CopyOf(interpreter.caller),
        to_.AddFrame({.function = function, .provenance = from_[interpreter.frame].provenance}));
  }

  bool NeedsName(const Profile::Frame& frame) const {
    return symbolizers_ != nullptr && from_[frame.function].kind == Kind::kUnnamedNative;
  }

  const std::vector<FrameIndex>& CopyFrame(FrameIndex index) {
    std::vector<FrameIndex>& copies = frames_[Raw(index)];
    if (!copies.empty()) return copies;
    Profile::Frame frame = from_[index];
    if (NeedsName(frame)) {
      const ModuleIndex module = from_[frame.function].module;
      Symbols& symbols = SymbolsOf(module);
      copies = to_.AddFrames(symbols.Describe(frame.address), Tier::kNative, frame.provenance,
                             CopyModule(module), frame.address);
      if (is_running_[Raw(index)]) KeepNativeCode(module, copies.back());
      to_.profile().warnings.insert(symbols.problems().begin(), symbols.problems().end());
    } else {
      if (frame.code != CodeIndex::kNone) frame.code = CopyCode(frame.code);
      frame.function = CopyFunction(frame.function);
      if (frame.inline_depth > 0) frame.inlined_into = CopyFunction(frame.inlined_into);
      copies = {to_.AddFrame(frame)};
    }
    return copies;
  }

  Symbols& SymbolsOf(ModuleIndex module) {
    Symbols*& known = symbols_[Raw(module)];
    if (known != nullptr) return *known;
    std::unique_ptr<Symbols>& symbols = (*symbolizers_)[KeyOf(from_[module])];
    if (symbols == nullptr) symbols = OpenSymbols(from_[module].path, from_[module].file);
    return *(known = symbols.get());
  }

  void KeepNativeCode(ModuleIndex index, FrameIndex& innermost) {
    const Profile::Module& module = from_[index];
    Profile::Frame frame = to_.profile()[innermost];
    auto [start, size] = SymbolsOf(index).FunctionAround(frame.address);
    if (size == 0) size = frame.address - start + kKeptAfterSample;
    if (size > kLargestKeptFunction) {
      start = frame.address;
      size = kKeptAfterSample;
    }

    const auto [known, is_new] = native_code_.try_emplace({index, start, size}, CodeIndex::kNone);
    if (const auto offset = SymbolsOf(index).FileOffsetOf(start); is_new && offset) {
      const Profile::Code code{module.bias + start, module.file->file().Copy(*offset, size)};
      if (!code.bytes.empty() && module.file->file().IsIntact()) known->second = to_.AddCode(code);
    }
    if (known->second == CodeIndex::kNone) {
      to_.profile().warnings.insert("the machine code of " + module.path +
                                    " was not kept, because it has no file that can be read");
      return;
    }
    frame.code = known->second;
    frame.code_offset = static_cast<CodeOffset>(frame.address - start);
    innermost = to_.AddFrame(frame);
  }

  CodeIndex CopyCode(CodeIndex index) {
    CodeIndex& copy = code_[Raw(index)];
    if (copy == CodeIndex::kNone) copy = to_.AddCode(from_[index]);
    return copy;
  }

  FunctionIndex CopyFunction(FunctionIndex index) {
    Profile::Function function = from_[index];
    function.module = CopyModule(function.module);
    if (const auto source = from_.script_sources.find(function.file);
        source != from_.script_sources.end()) {
      to_.profile().script_sources.insert_or_assign(source->first, source->second);
    }
    return to_.AddFunction(function);
  }

  ModuleIndex CopyModule(ModuleIndex index) {
    if (index == ModuleIndex::kNone) return index;
    ModuleIndex& copy = modules_[Raw(index)];
    if (copy != ModuleIndex::kNone) return copy;
    Profile::Module module = from_[index];
    if (symbolizers_ != nullptr && module.file != nullptr) {
      module.file_offset =
          SymbolsOf(index).FileOffsetOf(module.mapping.start - module.bias).value_or(0);
      module.file = nullptr;
    }
    return copy = to_.AddModule(module);
  }

  const Profile& from_;
  ProfileBuilder& to_;
  Symbolizers* symbolizers_;
  std::vector<StackIndex> stacks_ = std::vector(from_.stacks.size(), StackIndex::kNone);
  std::vector<std::vector<FrameIndex>> frames_{from_.frames.size()};
  std::vector<ModuleIndex> modules_ = std::vector(from_.modules.size(), ModuleIndex::kNone);
  std::vector<CodeIndex> code_ = std::vector(from_.code.size(), CodeIndex::kNone);
  std::vector<Symbols*> symbols_ = std::vector<Symbols*>(from_.modules.size());
  // Whether each frame is one that a sample stopped in, if the code of those is to be kept.
  std::vector<bool> is_running_ = std::vector<bool>(from_.frames.size());
  std::map<std::tuple<ModuleIndex, uint64_t, uint64_t>, CodeIndex> native_code_;
};

// Copies the samples, markers, allocations and counters of one profile.
class EventCopier {
 public:
  EventCopier(const Profile& from, ProfileBuilder& to, const ProfileMerger::Options& options)
      : from_(from),
        to_(to),
        options_(options),
        shift_(from.start_time - to.profile().start_time),
        stacks_(from, to, options.symbolizers) {}

  void CopyThread(const Profile::Thread& thread) {
    const auto has_label = [this](const auto& event) { return HasLabel(event.labels); };
    if (options_.label && std::ranges::none_of(thread.samples, has_label) &&
        std::ranges::none_of(thread.markers, has_label) &&
        std::ranges::none_of(thread.allocations, has_label)) {
      return;
    }
    Profile::Thread& copy = to_.AddThread(thread.id, thread.serial, thread.name);
    copy.process_id = thread.process_id;
    copy.program = thread.program;
    copy.counts += thread.counts;
    if (!thread.failure.empty()) copy.failure = thread.failure;
    for (Profile::Sample sample : thread.samples) {
      if (!Adopt(sample, sample.time)) {
        const bool was_walked = sample.quality != Profile::Sample::Quality::kNoStack;
        if (was_walked && copy.counts.interrupts > 0) --copy.counts.interrupts;
        continue;
      }
      sample.time = std::max(Shifted(sample.time),
                             copy.samples.empty() ? nanoseconds(0) : copy.samples.back().time);
      copy.samples.push_back(sample);
    }
    for (Profile::Marker marker : thread.markers) {
      if (!Adopt(marker, marker.end.value_or(marker.start))) continue;
      marker.start = Shifted(marker.start);
      if (marker.end) marker.end = Shifted(*marker.end);
      copy.markers.push_back(std::move(marker));
    }
    for (Profile::Allocation block : thread.allocations) {
      if (!Adopt(block, block.freed_at.value_or(from_.duration))) continue;
      block.carried_over |= IsTooOld(block.time);
      block.time = Shifted(block.time);
      if (block.freed_at) block.freed_at = Shifted(*block.freed_at);
      AddAllocation(copy, block);
    }
  }

  void CarryOverLiveBlocks(const Profile::Thread& thread) {
    for (Profile::Allocation block : thread.allocations) {
      if (block.freed_at || !Adopt(block, block.time)) continue;
      block.carried_over = true;
      block.time = {};
      AddAllocation(to_.AddThread(thread.id, thread.serial, thread.name), block);
    }
  }

  void CopyFree(Profile::Free free) { to_.AddFree({free.id, Shifted(free.time)}); }

  void CopyCounter(const std::string& name, const Profile::Counter& counter) {
    Profile::Counter& copy = to_.profile().counters[name];
    copy.unit = counter.unit;
    copy.process_id = counter.process_id;
    for (const auto& [time, value] : counter.points) {
      // Of the levels from before the start, only the last matters.
      if (!copy.points.empty() && copy.points.back().time >= Shifted(time)) {
        copy.points.back().value = value;
      } else if (copy.points.empty() || copy.points.back().value != value) {
        copy.points.push_back({Shifted(time), value});
      }
    }
  }

 private:
  bool HasLabel(LabelSetIndex labels) const {
    if (!options_.label) return true;
    const auto found = from_[labels].find(options_.label->first);
    return found != from_[labels].end() && found->second == options_.label->second;
  }

  // Points an event at the new profile's tables, unless it is to be left out.
  bool Adopt(auto& event, nanoseconds time) {
    if (IsTooOld(time) || !HasLabel(event.labels)) return false;
    event.stack = stacks_.Copy(event.stack);
    std::optional<LabelSetIndex>& labels = label_sets_[Raw(event.labels)];
    if (!labels) labels = to_.AddLabelSet(from_[event.labels]);
    event.labels = *labels;
    return true;
  }

  void AddAllocation(Profile::Thread& thread, Profile::Allocation block) {
    if (block.type != TypeIndex::kNone) block.type = to_.AddType(from_[block.type]);
    to_.AddAllocation(thread, block);
  }

  bool IsTooOld(nanoseconds time) const { return options_.since && time + shift_ < nanoseconds(0); }
  nanoseconds Shifted(nanoseconds time) const { return std::max(time + shift_, nanoseconds(0)); }

  const Profile& from_;
  ProfileBuilder& to_;
  const ProfileMerger::Options& options_;
  nanoseconds shift_;
  StackCopier stacks_;
  std::vector<std::optional<LabelSetIndex>> label_sets_{from_.label_sets.size()};
};

}  // namespace

void CopySettings(const Profile& from, Profile& to) {
  to.program = from.program;
  to.process_id = from.process_id;
  to.clock = from.clock;
  to.interval = from.interval;
  to.metric = from.metric;
  to.counted_unit = from.counted_unit;
  to.merges_tiers = from.merges_tiers;
  to.keeps_code |= from.keeps_code;
  to.is_aggregated |= from.is_aggregated;
  if (from.allocation_interval != 0) to.allocation_interval = from.allocation_interval;
}

void ProfileMerger::Add(const Profile& profile, const Options& options) {
  Profile& merged = builder_.profile();
  if (std::exchange(empty_, false)) {
    merged.start_time = std::max(profile.start_time, options.since.value_or(profile.start_time));
  }
  CopySettings(profile, merged);
  merged.lost_allocations += profile.lost_allocations;
  merged.warnings.insert(profile.warnings.begin(), profile.warnings.end());
  merged.duration =
      std::max(merged.duration, profile.start_time + profile.duration - merged.start_time);

  EventCopier copier(profile, builder_, options);
  for (const Profile::Thread& thread : profile.threads) copier.CopyThread(thread);
  for (const auto& [name, counter] : profile.counters) copier.CopyCounter(name, counter);
  for (const Profile::Free free : profile.earlier_frees) copier.CopyFree(free);
}

Profile JoinProcesses(std::vector<Profile> processes) {
  ProfileMerger merger;
  // A merge starts when its first profile does.
  merger.Add(
      {.start_time = std::ranges::min_element(processes, {}, &Profile::start_time)->start_time});
  uint64_t thread_count = 0;
  uint64_t block_count = 0;
  for (Profile& process : processes) {
    for (Profile::Thread& thread : process.threads) {
      thread.process_id = process.process_id;
      thread.program = process.program;
      // These numbers are unique only within a process.
      thread.serial = ++thread_count;
      for (Profile::Allocation& block : thread.allocations) block.id = AllocationId{++block_count};
    }
    process.earlier_frees.clear();
    for (auto& [name, counter] : std::exchange(process.counters, {})) {
      counter.process_id = process.process_id;
      process.counters[name + " in " + ProcessLabel(process.program, process.process_id)] =
          std::move(counter);
    }
    merger.Add(process);
  }
  return std::move(merger).Finish();
}

std::string ProcessLabel(std::string_view program, int64_t process_id) {
  return std::string(program) + " (pid " + std::to_string(process_id) + ')';
}

void NameNativeCode(std::span<Profile> profiles, Symbolizers& symbolizers) {
  for (Profile& profile : profiles) {
    ProfileMerger namer;
    namer.Add(profile, {.symbolizers = &symbolizers});
    profile = std::move(namer).Finish();
  }
}

void CarryOverLiveBlocks(const Profile& ended, ProfileBuilder& next) {
  const ProfileMerger::Options everything;
  EventCopier copier(ended, next, everything);
  for (const Profile::Thread& thread : ended.threads) copier.CarryOverLiveBlocks(thread);
  CopySettings(ended, next.profile());
  next.profile().start_time = ended.start_time + ended.duration;
}

}  // namespace vmp::internal
