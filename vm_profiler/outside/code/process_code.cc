#include "vm_profiler/outside/code/process_code.h"

#include <algorithm>

#include "codemap/internal/registry.h"
#include "vm_profiler/outside/code/foreign_walks.h"
#include "vm_profiler/sources/own_stack.h"
#include "vm_profiler/trace/traced_walks.h"
#include "vm_profiler/walk/copied_chains.h"

namespace vmp::internal {

using namespace std::chrono_literals;

bool WalkedStack::has_unknown_code() const {
  return std::ranges::count(frames, RegionId::kNone, &SampledFrame::region) > 0;
}

void WalkedStack::MarkScriptFramesMissing() {
  if (end != WalkEnd::kRoot && end != WalkEnd::kFiber) return;
  end = WalkEnd::kCopyEnded;
  complete = false;
}

ProcessCode::ProcessCode(ProcessId id, MappedFiles& files, Complain complain)
    : complain_(std::move(complain)), target_(id, files) {}

void ProcessCode::InheritFrom(const ProcessCode& parent, nanoseconds forked_at) {
  target_.InheritMappings(parent.target_);
  chains_.InheritFrom(parent.chains_);
  announced_.InheritFrom(parent.announced_);
  library_announces_ = parent.library_announces_;
  listed_.InheritFrom(parent.listed_, forked_at);
}

void ProcessCode::PrepareFor(nanoseconds time) {
  frames_.resize(kOwnFrames + kDefaultMaxDepth);
  modules_.Refresh();
  interpreters_.Refresh(chains_, complain_);
  chains_.AdvanceTo(time);
  if (time >= looked_at_) {
    looked_at_ = MonotonicTime();
    vms_.Refresh(complain_);
    for (const Address table : vms_.ChainTables()) chains_.AddPublishedAt(table);
    nameless_.NoteTimePassed();
    ReadListings();
  }
  if (!announced_.Apply()) complain_("some of the code that a VM announced made no sense");
  if (looked_at_ < check_places_at_) return;
  // A listing that is written at exit must not name the code that was at its addresses before.
  constexpr int kRestPerCheck = 100;
  const nanoseconds began = MonotonicTime();
  nameless_.CheckPlaces();
  constexpr size_t kMostRegionsKnown = 100'000;  // Most of them are dead by then.
  if (is_nameless_.size() > kMostRegionsKnown) is_nameless_.clear();
  const nanoseconds now = MonotonicTime();
  check_places_at_ = now + std::max<nanoseconds>(50ms, kRestPerCheck * (now - began));
}

void ProcessCode::ReadListings() { listed_.Read(has_generated_code_); }

// Most processes have a rule for all of their code, and are spared a tracer's memory.
WalkResult ProcessCode::WalkWithTracerIfNeeded(const std::function<WalkResult(Tracer*)>& walk) {
  if (!nameless_.has_tracer()) {
    const WalkResult plain = walk(nullptr);
    if (plain.complete || plain.end == WalkEnd::kTooDeep) return plain;
  }
  return walk(nameless_.tracer());
}

WalkResult ProcessCode::EndIfOnFiber(const WalkResult& walk, Address sp,
                                     const IsThreadsStack& is_threads_stack) {
  if (walk.complete || is_threads_stack(sp)) return walk;
  return CutAtRootOfFiber(CodeMap::Reader(map_), nameless_.tracer(), walk, frames_).value_or(walk);
}

// Registered unwind data makes a region too, but gives it no name.
bool ProcessCode::IsNameless(RegionId region) {
  if (region == RegionId::kNone) return true;
  const auto [entry, is_new] = is_nameless_.try_emplace(region);
  if (is_new && modules_.Find(region) == nullptr) {
    const std::optional<LocationDescription> description = map_.Describe({region});
    entry->second = description && description->frames[0].function.name == kRegisteredCodeName;
  }
  return entry->second;
}

// The cache keeps a pending rule only if it is common. Any other, such as a root's, would be read
// from its source again in each walk.
void ProcessCode::ImportPendingRules(std::span<const Frame> frames) {
  Registry& registry = CodeMapAccess::Of(map_);
  const CodeMap::Reader pin(map_);
  for (const Frame& frame : frames) {
    const Address address = frame.address - (frame.kind == Frame::Kind::kCaller ? 1 : 0);
    CodeFacts facts;
    registry.FindFacts(address, facts);
    if (facts.is_pending) registry.FindAndImport(address, {registry.current_epoch()});
  }
}

WalkedStack ProcessCode::Keep(std::span<Frame> frames, WalkEnd end, bool complete) {
  ImportPendingRules(frames);
  WalkedStack walked{.end = end, .complete = complete};
  walked.met_new_code = nameless_.Locate(frames, std::bind_front(&ProcessCode::IsNameless, this));
  has_generated_code_ |= walked.met_new_code;
  walked.frames.reserve(frames.size());
  ForEachSampledFrame(frames, [&walked](SampledFrame frame) { walked.frames.push_back(frame); });
  return walked;
}

WalkedStack ProcessCode::WalkPerfCopy(const Registers& registers, std::span<const uint8_t> stack,
                                      const IsThreadsStack& is_threads_stack) {
  const auto room = std::span(frames_).first(kDefaultMaxDepth);
  MeasuredWalk measured;
  WalkResult walk = WalkWithTracerIfNeeded([&](Tracer* tracer) {
    return (measured = internal::WalkPerfCopy(map_, registers, stack, room, tracer)).result;
  });
  if (!HasUsedUpCopy(measured.stack_bytes, stack.size()))
    walk = EndIfOnFiber(walk, registers.sp(), is_threads_stack);
  WalkedStack walked = Keep(room.first(walk.frame_count), walk.end, walk.complete);
  walked.stack_bytes = measured.stack_bytes;
  return walked;
}

WalkedStack ProcessCode::WalkAgentCopy(const StackCopy& copy, Address caller) {
  const auto room = std::span(frames_).subspan(caller != Address() ? 0 : kOwnFrames);
  WalkResult walk = WalkWithTracerIfNeeded(
      [&](Tracer* tracer) { return WalkCopyTracing(CodeMap::Reader(map_), tracer, copy, room); });
  walk = MergeCopiedChains(copy, room, walk);
  OwnWalk kept{room.first(walk.frame_count), walk.end, walk.complete};
  if (caller != Address()) kept = FromCaller(kept, caller, kDefaultMaxDepth);
  const size_t skipped =
      kept.frames.empty() ? 0 : static_cast<size_t>(kept.frames.data() - room.data());
  return Keep(room.subspan(skipped, kept.frames.size()), kept.end, kept.complete);
}

WalkedStack ProcessCode::WalkInPlace(const Registers& registers, Address thread_pointer,
                                     const IsThreadsStack& is_threads_stack) {
  if (!library_announces_) vms_.ForgetWhatHasChanged();
  const auto fetch = [this](Address address) { return library_announces_ || vms_.Fetch(address); };
  const auto room = std::span(frames_).first(kDefaultMaxDepth);
  const Address stacks = vms_.StacksOfThread(thread_pointer);
  MeasuredWalk measured;
  WalkResult walk = WalkWithTracerIfNeeded([&](Tracer* tracer) {
    measured = internal::WalkInPlace(map_, target_, registers, stacks, fetch, room, tracer);
    return measured.result;
  });
  // A VM that publishes records declares its own fibers.
  if (stacks == Address()) walk = EndIfOnFiber(walk, registers.sp(), is_threads_stack);
  walk = chains_.Merge(registers, thread_pointer, room, walk);
  WalkedStack walked = Keep(room.first(walk.frame_count), walk.end, walk.complete);
  walked.stack_bytes = measured.stack_bytes;
  return walked;
}

}  // namespace vmp::internal
