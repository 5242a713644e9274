#include "jit_test_vm/verify/verified_run.h"

#include <algorithm>
#include <utility>

#include "jit_test_vm/runtime/vm.h"
#include "jit_test_vm/verify/script_stack.h"
#include "vm_profiler/profiler.h"

namespace jit_test_vm {
namespace {

using Activation = ScriptStack::Activation;

// Check runs in the verifier's signal handler, where it can neither call malloc nor ask the code
// map for names. So it has memory of its own, and looks up all of a region's places when that is
// added.
class ScriptFrameCheck final : public CodeObserver {
 public:
  explicit ScriptFrameCheck(CodeObserver* next) : next_(next) {
    if (!memory_.Reserve(kMemorySize) || !Pages::Protect(memory_.range(), Pages::Use::kData)) {
      throw std::bad_alloc();
    }
  }

  void Watch(Vm& vm) {
    vm_ = &vm;
    for (const auto& [id, size] : std::exchange(early_regions_, {})) LookUpPlaces(id, size);
    const std::vector<Bytecode>& functions = vm.program().functions;
    for (uint32_t number = 0; number < functions.size(); ++number) {
      for (const Instruction& instruction : functions[number].instructions)
        instructions_[vmp::Address::Of(&instruction)] = {number, instruction.at.line};
    }
  }

  // A chain's places get their ids during the walks, when nothing can be asked about them. So Check
  // goes by their positions, and this sees afterwards that each id has the name and line to match.
  bool AreChainedPlacesDescribedRightly() const {
    return !state_ || std::ranges::all_of(state_->chained_places, [this](const auto& entry) {
      const auto& [id, wanted] = entry;
      const auto description = vmp::ProcessCodeMap().Describe({id});
      return description && NumberOf(description->frames[0].function.name) == wanted.function &&
             description->frames[0].position.line == wanted.line;
    });
  }

  void RunCompiler(const std::function<void()>& work) override { vmp::RunUnverified(work); }

  void OnEmitted(vmp::Region& region, std::span<const SequenceStart> sequences) override {
    if (next_ != nullptr) next_->OnEmitted(region, sequences);
  }

  void OnRegistered(vmp::RegionId id, size_t size) override {
    if (next_ != nullptr) next_->OnRegistered(id, size);
    if (vm_ == nullptr) {
      early_regions_.emplace_back(id, size);
    } else {
      LookUpPlaces(id, size);
    }
  }

  std::string_view Check(std::span<const vmp::Frame> frames, const vmp::WalkResult& walk) {
    HandlerState& state = state_ ? *state_ : state_.emplace(memory_.range());
    state.walked.clear();
    for (size_t i = frames.size(); i-- > 0;) {
      if (vm_->options().tiers == Tiers::kChain) {
        AddChainedFrame(state, frames[i]);
        continue;
      }
      const auto region = places_.find(frames[i].location.region);
      if (region == places_.end() || frames[i].replaced) continue;
      const std::vector<Activation>& place =
          std::prev(region->second.upper_bound(frames[i].location.offset))->second;
      state.walked.insert(state.walked.end(), place.begin(), place.end());
    }
    const std::string_view earlier = state.stack.Apply(vm_->state().trace.exchange({}));
    // The verifier reports a broken walk itself, and one must not mislead the checks of later ones.
    if (!walk.complete && walk.end != vmp::WalkEnd::kTooDeep) return earlier;
    const std::string_view now =
        state.stack.Check(state.walked, walk.end == vmp::WalkEnd::kTooDeep);
    return now.empty() ? earlier : now;
  }

 private:
  static constexpr size_t kMemorySize = size_t{1} << 30;

  struct HandlerState {
    explicit HandlerState(vmp::AddressRange memory)
        : arena(memory.start.As<void>(), memory.size, std::pmr::null_memory_resource()) {}

    std::pmr::monotonic_buffer_resource arena;
    ScriptStack stack{&arena};
    std::pmr::vector<Activation> walked{&arena};
    std::pmr::map<vmp::RegionId, Activation> chained_places{&arena};
  };

  void AddChainedFrame(HandlerState& state, const vmp::Frame& frame) {
    const auto found = instructions_.find(frame.address);
    if (found == instructions_.end()) return;
    state.walked.push_back(found->second);
    state.chained_places.try_emplace(frame.location.region, found->second);
  }

  void LookUpPlaces(vmp::RegionId id, size_t size) {
    std::vector<vmp::SourceFrame> previous;
    for (uint32_t offset = 0; offset < size; ++offset) {
      const auto description = vmp::ProcessCodeMap().Describe({id, vmp::CodeOffset{offset}});
      if (!description || description->tier == vmp::Tier::kStub) return;
      if (description->frames == previous) continue;
      previous = description->frames;
      std::vector<Activation>& place = places_[id][vmp::CodeOffset{offset}];
      for (const auto& [function, position] : previous)
        place.push_back({NumberOf(function.name), position.line});
    }
  }

  uint32_t NumberOf(const std::string& name) const {
    const std::vector<Bytecode>& functions = vm_->program().functions;
    return static_cast<uint32_t>(std::ranges::find(functions, name, &Bytecode::name) -
                                 functions.begin());
  }

  CodeObserver* next_;
  Vm* vm_ = nullptr;
  std::vector<std::pair<vmp::RegionId, size_t>> early_regions_;
  // Changed only while nothing is being stepped.
  std::map<vmp::RegionId, std::map<vmp::CodeOffset, std::vector<Activation>>> places_;
  std::map<vmp::Address, Activation> instructions_;
  Pages memory_;
  std::optional<HandlerState> state_;
};

}  // namespace

vmp::Result<VerifiedRun> RunVerified(const std::string& file, std::string_view source,
                                     VmOptions options, vmp::VerifyOptions verify_options) {
  ScriptFrameCheck check(options.observer);
  options.observer = &check;
  options.traced = true;
  // With no regions there are no script frames to check, and only a tracer can find the callers.
  const bool is_withheld = options.rules == Rules::kWithheld;
  if (is_withheld) verify_options.unwinder = vmp::VerifyOptions::Unwinder::kRulesOrTracing;
  const vmp::Result<std::unique_ptr<Vm>> loaded = Vm::Load(file, source, std::move(options));
  if (!loaded.ok()) return loaded.error();
  Vm& vm = *loaded.value();
  check.Watch(vm);

  verify_options.check_walk = [&check, is_withheld, also = verify_options.check_walk](
                                  auto frames, const auto& walk) {
    const std::string_view other_problem = also ? also(frames, walk) : "";
    const std::string_view problem = is_withheld ? "" : check.Check(frames, walk);
    return problem.empty() ? other_problem : problem;
  };
  vmp::Status script;
  vmp::Result<vmp::VerifyReport> report = vmp::Verify([&] { script = vm.Run(); }, verify_options);
  if (!report.ok()) return report.error();
  if (!check.AreChainedPlacesDescribedRightly())
    return vmp::Error{vmp::ErrorCode::kWrongState,
                      "a frame of the chain was given a wrong name or line"};
  return VerifiedRun{std::move(script), std::move(report).value(), vm.jit().counts()};
}

}  // namespace jit_test_vm
