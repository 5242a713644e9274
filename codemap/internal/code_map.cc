#include "codemap/code_map.h"

#include "codemap/internal/other_locations.h"
#include "codemap/internal/out_of_memory.h"
#include "codemap/internal/registry.h"

namespace vmp {

using internal::FailIfOutOfMemory;
using internal::Layer;
using internal::ScopedActivity;

CodeMap::CodeMap() : registry_(std::make_unique<internal::Registry>()) {}
CodeMap::~CodeMap() = default;

Result<RegionId> CodeMap::Add(Region region) {
  const ScopedActivity activity;
  return FailIfOutOfMemory([&] { return registry_->Add(Layer::kRegion, std::move(region)); });
}

Result<RegionId> CodeMap::AddOverride(Region region) {
  const ScopedActivity activity;
  return FailIfOutOfMemory([&] { return registry_->Add(Layer::kOverride, std::move(region)); });
}

Result<RegionId> CodeMap::AddArena(AddressRange range, std::string name, const UnwindRule& rule) {
  const ScopedActivity activity;
  return FailIfOutOfMemory([&]() -> Result<RegionId> {
    Result<UnwindTable> rules = UnwindTableBuilder().Add(CodeOffset{0}, rule).Build();
    if (!rules.ok()) return rules.error();
    return registry_->Add(Layer::kArena, {range, {std::move(name)}, Tier::kStub, rules.value()});
  });
}

Result<RegionId> CodeMap::AddAlias(AddressRange range, Address original) {
  const ScopedActivity activity;
  return FailIfOutOfMemory([&]() -> Result<RegionId> {
    if (original == Address() || original + range.size < original) {
      return InvalidArgument("the original of an alias is not a valid range");
    }
    if (range.Overlaps({original, range.size})) {
      return InvalidArgument("an alias overlaps its own original");
    }
    return registry_->Add(Layer::kRegion, {range, {"alias"}, Tier::kStub}, original);
  });
}

Status CodeMap::Move(RegionId id, Address new_start) {
  return FailIfOutOfMemory([&] { return registry_->Move(id, new_start); });
}

Status CodeMap::Remove(RegionId id) {
  return FailIfOutOfMemory([&] { return registry_->Remove(id); });
}

std::optional<AddressRange> CodeMap::RangeOf(RegionId id) const { return registry_->RangeOf(id); }

std::optional<LocationDescription> CodeMap::Describe(CodeLocation location) const {
  if (auto description = registry_->Describe(location)) return description;
  const auto describe_other = internal::describe_other_location.load();
  return describe_other != nullptr ? describe_other(location.region) : std::nullopt;
}

CodeMap::Reader::Reader(const CodeMap& map)
    : registry_(*map.registry_), pin_(registry_.epochs().Pin()) {}

CodeMap::Reader::~Reader() { registry_.epochs().Unpin(static_cast<internal::Epochs::Slot*>(pin_)); }

std::optional<CodeLocation> CodeMap::Reader::Find(Address address) const {
  return registry_.Locate(address);
}

std::optional<UnwindRule> CodeMap::Reader::RuleAt(Address address) const {
  internal::LooseRule found;
  if (!registry_.ReadRule(address, found)) return std::nullopt;
  return found.rule;
}

struct CodeMap::NameKeeper::State {
  internal::NameHold hold;
  internal::Epoch pass_began_in = internal::Epoch::kFirst;
};

CodeMap::NameKeeper::NameKeeper(const CodeMap& map)
    : registry_(*map.registry_), state_(std::make_unique<State>()) {
  registry_.AddHold(state_->hold);
}

CodeMap::NameKeeper::~NameKeeper() { registry_.RemoveHold(state_->hold); }

void CodeMap::NameKeeper::BeginPass() { state_->pass_began_in = registry_.epochs().OldestPinned(); }

void CodeMap::NameKeeper::EndPass() { registry_.AdvanceHold(state_->hold, state_->pass_began_in); }

}  // namespace vmp
