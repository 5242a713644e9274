#include "vm_profiler/outside/code/code_owners.h"

#include <algorithm>
#include <bit>

namespace vmp::internal {
namespace {

using Owner = CodeOwners::Owner;
using Source = ListedCode::Source;

// Chooses among the owners from one source.
const Owner* ChooseFrom(Source source, std::span<const Owner* const> owners,
                        const NamelessCode::Place& place, nanoseconds time) {
  const Owner* chosen = nullptr;
  for (const Owner* owner : owners) {
    // An owner that was listed while older code was still at the place is that code's.
    if (owner->source != source || owner->came_by < place.came_after) continue;
    if (owner->came_by <= time) {
      chosen = owner;
    } else if (chosen == nullptr) {
      // It is listed late. But if the place's code has gone, it may be the successor.
      if (place.is_replaced && owner->came_by > place.last_seen_at) return nullptr;
      chosen = owner;
    } else if (owner->came_after < time &&
               owner->region->function.name != chosen->region->function.name) {
      return nullptr;
    }
  }
  return chosen;
}

}  // namespace

void CodeOwners::Insert(Owner owner) {
  owner.serial = ++count_;
  const AddressRange range = owner.range;
  by_size_[std::bit_width(range.size)].emplace(range.start, std::move(owner));
}

void CodeOwners::Add(ListedCode code) {
  if (!code.has_plausible_range()) return;
  Owner owner{code.region.range, code.source, code.came_after, code.came_by};
  if (code.moved_from) {
    for (const Owner* earlier : AllAt(*code.moved_from)) {
      if (earlier->source == code.source) owner.region = earlier->region;
    }
  } else {
    owner.region = std::make_shared<const Region>(std::move(code.region));
  }
  if (owner.region != nullptr) Insert(std::move(owner));
}

void CodeOwners::InheritFrom(const CodeOwners& parent, Source source) {
  for (size_t bits = 0; bits < by_size_.size(); ++bits) {
    for (const auto& entry : parent.by_size_[bits]) {
      if (entry.second.source == source) by_size_[bits].insert(entry);
    }
  }
  count_ = parent.count_;
}

std::vector<const Owner*> CodeOwners::AllAt(Address address) const {
  std::vector<const Owner*> found;
  for (size_t bits = 0; bits < by_size_.size(); ++bits) {
    const auto& owners = by_size_[bits];
    const Address lowest = address - std::min(address.value(), uintptr_t{1} << bits);
    for (auto next = owners.lower_bound(lowest); next != owners.end() && next->first <= address;
         ++next) {
      if (next->second.range.Contains(address)) found.push_back(&next->second);
    }
  }
  std::ranges::sort(found, {}, &Owner::serial);
  return found;
}

// The sources are in order of how much they say. A later one wins only with news that an earlier
// one has not flushed yet.
const Owner* CodeOwners::Choose(std::span<const Owner* const> owners,
                                const NamelessCode::Place& place, nanoseconds time) {
  const Owner* best = nullptr;
  for (uint8_t source = 0; source <= Raw(Source::kPerfMap); ++source) {
    const Owner* chosen = ChooseFrom(Source{source}, owners, place, time);
    if (chosen == nullptr) continue;
    if (best == nullptr || (chosen->range != best->range && chosen->came_after > best->came_by &&
                            chosen->came_by <= time))
      best = chosen;
  }
  return best;
}

void CodeOwners::ForgetReplaced(nanoseconds time) {
  for (auto& owners : by_size_) {
    std::erase_if(owners, [&](const auto& entry) {
      const Owner& old = entry.second;
      return std::ranges::any_of(AllAt(old.range.start), [&](const Owner* other) {
        return other->source == old.source && other->serial > old.serial &&
               other->came_by <= time && other->range.end() >= old.range.end();
      });
    });
  }
}

}  // namespace vmp::internal
