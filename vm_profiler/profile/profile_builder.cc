#include "vm_profiler/profile/profile_builder.h"

#include "vm_profiler/images/image.h"

namespace vmp::internal {
namespace {

using Kind = Profile::Function::Kind;

template <typename Indexes, typename Entry>
auto Intern(Indexes& indexes, const typename Indexes::key_type& key, std::vector<Entry>& table,
            const Entry& entry) {
  const auto [found, is_new] =
      indexes.try_emplace(key, static_cast<Indexes::mapped_type>(table.size()));
  try {
    if (is_new) table.push_back(entry);
  } catch (const std::bad_alloc&) {
    indexes.erase(found);
    throw;
  }
  return found->second;
}

Kind KindOf(Tier tier) {
  if (tier == Tier::kNative) return Kind::kNative;
  return tier == Tier::kStub ? Kind::kStub : Kind::kScript;
}

}  // namespace

FrameIndex RunningFrameOf(const Profile& profile, StackIndex stack) {
  const auto [caller, leaf] = profile[stack];
  const bool is_kernel = IsNote(profile[profile[leaf].function], kKernelNote);
  return is_kernel && caller != StackIndex::kNone ? profile[caller].frame : leaf;
}

ModuleKey KeyOf(const Profile::Module& module) {
  const bool needs_fingerprint = module.build_id.empty() && module.file != nullptr;
  return {module.path, module.build_id, needs_fingerprint ? module.file->file().fingerprint() : 0};
}

ModuleIndex ProfileBuilder::AddModule(const Profile::Module& module) {
  return Intern(modules_, KeyOf(module), profile_.modules, module);
}

FunctionIndex ProfileBuilder::AddFunction(const Profile::Function& function) {
  return Intern(functions_, function, profile_.functions, function);
}

FunctionIndex ProfileBuilder::AddFunction(const SourceFunction& function, Tier tier,
                                          ModuleIndex module) {
  return AddFunction({function.name, function.file, function.line, KindOf(tier), module});
}

FrameIndex ProfileBuilder::AddFrame(const Profile::Frame& frame) {
  return Intern(frames_, frame, profile_.frames, frame);
}

std::vector<FrameIndex> ProfileBuilder::AddFrames(std::span<const SourceFrame> frames, Tier tier,
                                                  Provenance provenance, ModuleIndex module,
                                                  uint64_t address) {
  std::vector<FrameIndex> indexes;
  indexes.reserve(frames.size());
  FunctionIndex outermost{};
  for (const auto& [source, position] : frames) {
    const FunctionIndex function = AddFunction(source, tier, module);
    const auto depth = static_cast<uint32_t>(indexes.size());
    indexes.push_back(AddFrame({function, position, tier, depth, outermost, address,
                                depth == 0 ? provenance : Provenance::kNone}));
    if (depth == 0) outermost = function;
  }
  return indexes;
}

FrameIndex ProfileBuilder::AddNote(std::string_view text, Provenance provenance) {
  const FunctionIndex note =
      AddFunction({.name = std::string("[").append(text).append("]"), .kind = Kind::kNote});
  return AddFrame({.function = note, .provenance = provenance});
}

StackIndex ProfileBuilder::AddStack(StackIndex caller, FrameIndex frame) {
  return stacks_.Intern({caller, frame}, profile_.stacks);
}

StackIndex ProfileBuilder::AddStack(StackIndex caller, std::span<const FrameIndex> frames) {
  for (const FrameIndex frame : frames) caller = AddStack(caller, frame);
  return caller;
}

LabelSetIndex ProfileBuilder::AddLabelSet(const Profile::LabelSet& labels) {
  return Intern(label_sets_, labels, profile_.label_sets, labels);
}

CodeIndex ProfileBuilder::AddCode(const Profile::Code& code) {
  return Intern(code_, code, profile_.code, code);
}

TypeIndex ProfileBuilder::AddType(const std::string& name) {
  return Intern(types_, name, profile_.types, name);
}

Profile::Thread& ProfileBuilder::AddThread(ThreadId id, uint64_t serial,
                                           std::optional<std::string_view> name) {
  Profile::Thread& thread = profile_.threads[Intern(threads_, {id, serial}, profile_.threads,
                                                    Profile::Thread{.id = id, .serial = serial})];
  if (name) thread.name = *name;
  return thread;
}

void ProfileBuilder::AddAllocation(Profile::Thread& thread, const Profile::Allocation& allocation) {
  if (live_.contains(allocation.id)) {
    if (allocation.freed_at) AddFree({allocation.id, *allocation.freed_at});
    return;
  }
  thread.allocations.push_back(allocation);
  if (allocation.freed_at) return;
  try {
    live_[allocation.id] = {static_cast<size_t>(&thread - profile_.threads.data()),
                            thread.allocations.size() - 1};
  } catch (const std::bad_alloc&) {
    thread.allocations.pop_back();  // Or its free would not find it.
    throw;
  }
}

void ProfileBuilder::AddFree(Profile::Free free) {
  const auto live = live_.extract(free.id);
  if (live.empty()) {
    profile_.earlier_frees.push_back(free);
    return;
  }
  Profile::Allocation& allocation =
      profile_.threads[live.mapped().thread].allocations[live.mapped().allocation];
  allocation.freed_at = std::max(allocation.time, free.time);
}

void ProfileBuilder::FreeAll(std::chrono::nanoseconds time) {
  while (!live_.empty()) AddFree({live_.begin()->first, time});
}

}  // namespace vmp::internal
