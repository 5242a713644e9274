#pragma once

#include <array>
#include <atomic>
#include <utility>

#include "codemap/code_map.h"
#include "codemap/internal/table_data.h"

namespace vmp::internal {

// What a walk needs to know of an address.
struct CodeFacts {
  CodeLocation location;
  PackedRule rule;  // A rare one is bound to its table, and so is good for as long as the pin.
  bool is_bytecode = false;
  bool is_compiled_script = false;
  bool replaces_interpreted_frame = false;
  bool is_pending = false;  // The rule has not been imported yet. Such facts are never cached.
};

// The answers to recent lookups, shared by all readers. It is two-way set-associative, and doubles
// each time that it has taken in as many addresses as it has entries.
//
// Invariant: an entry holds for as long as its page's version is the one that was read before the
// lookup. A writer raises the versions of a change's pages after it publishes the change, and
// before it ends the epoch. So other code's entries stay, and a pin covers whatever a hit names.
//
// Each entry is a sequence lock that nobody waits for: a reader that meets a store misses, and a
// store that meets another is dropped. All but Forget is lock-free and async-signal-safe.
class LookupCache {
  struct Entry;

 public:
  enum class Version : uint32_t {};

  // A copy of what Find needs, which a loop can keep in registers.
  class View {
   public:
    // This fills in `facts` rather than return a std::optional, which GCC would build in memory at
    // three times the cost.
    [[gnu::always_inline]] bool Find(Address address, CodeFacts& facts) const {
      const Entry* entry = SetFor(address);
      uint64_t stamp = entry->stamp.load(std::memory_order_acquire);
      if (entry->address.load(std::memory_order_acquire) != address) {
        stamp = (++entry)->stamp.load(std::memory_order_acquire);
        if (entry->address.load(std::memory_order_acquire) != address) return false;
      }
      const uint64_t rule = entry->rule.load(std::memory_order_acquire);
      const uint64_t place = entry->place.load(std::memory_order_acquire);
      if (entry->stamp.load(std::memory_order_relaxed) != stamp) return false;
      if (static_cast<Version>(stamp) != cache_.VersionAt(address)) return false;
      Decode(rule, place, facts);
      return true;
    }

    // Whether a hit is likely to miss the CPU's nearer caches.
    bool is_large() const { return mask_ >= kLargeSize * sizeof(Entry); }

    // Has the CPU fetch the entry for a caller, if the word looks like a return address. There is
    // no branch, since a stack's words would defeat its prediction.
    [[gnu::always_inline]] void PrefetchIfReturnAddress(Address word) const {
      const auto [index, shift] = BitOfArea(word);
      const uint64_t is_code = cache_.areas_[index].load(std::memory_order_relaxed) >> shift & 1;
      __builtin_prefetch(SetFor(Address(word.value() * is_code) - 1));
    }

   private:
    friend class LookupCache;
    explicit View(const LookupCache& cache)
        : cache_(cache),
          entries_(cache.entries_),
          mask_((cache.size_.load(std::memory_order_relaxed) - kWays) * sizeof(Entry)) {}

    // Each step of a walk waits for this hash, so it avoids a multiplication. It mixes in higher
    // bits because aligned functions have calls at the same low offsets. A caller is looked up at
    // its return address minus one, so adding one here lets the compiler drop both operations.
    Entry* SetFor(Address address) const {
      static_assert(kWays * sizeof(Entry) == 1 << 6);
      const uintptr_t key = address.value() + 1;
      return (entries_ + ((key << 6 ^ key << 1) & mask_)).As<Entry>();
    }

    const LookupCache& cache_;
    Address entries_;
    size_t mask_;
  };

  LookupCache();
  LookupCache(const LookupCache&) = delete;
  LookupCache& operator=(const LookupCache&) = delete;
  ~LookupCache();

  View view() const { return View(*this); }
  Version VersionAt(Address address) const {
    return Version{versions_[address.value() / kPageSize % kVersionCount].load()};
  }
  // Does nothing with facts that do not fit in an entry.
  void Store(Address address, Version before_lookup, const CodeFacts& facts);

  // For one writer at a time.
  void Forget(AddressRange range);

 private:
  static constexpr size_t kPageSize = 4096;
  static constexpr size_t kVersionCount = 4096;
  static constexpr size_t kWays = 2;
  static constexpr size_t kFirstSize = 1024;
  static constexpr size_t kLargeSize = size_t{1} << 13;
  static constexpr size_t kLargestSize = size_t{1} << 18;
  static constexpr size_t kAreaSize = size_t{1} << 20;
  static constexpr size_t kAreaWords = 64;

  // From the top, a place is a region's id, three flags and an offset.
  static constexpr int kFlagsAt = 27, kRegionAt = 30;
  static constexpr uint64_t kBytecode = 1 << kFlagsAt, kCompiledScript = 2 << kFlagsAt,
                            kReplaces = 4 << kFlagsAt;

  struct Entry {
    // A count of stores, above the version. Versions are even, so an odd stamp marks a store.
    std::atomic<uint64_t> stamp;
    std::atomic<Address> address;
    std::atomic<uint64_t> rule;
    std::atomic<uint64_t> place;
  };

  // The word of `areas_` that stands for an address, and the bit in it.
  static std::pair<size_t, size_t> BitOfArea(Address address) {
    const size_t area = address.value() / kAreaSize;
    return {area / 64 % kAreaWords, area % 64};
  }

  [[gnu::always_inline]] static void Decode(uint64_t rule, uint64_t place, CodeFacts& facts) {
    facts.location.region = RegionId{place >> kRegionAt};
    facts.location.offset = static_cast<CodeOffset>(place % (1 << kFlagsAt));
    facts.rule = PackedRule::FromBits(rule);
    facts.is_bytecode = (place & kBytecode) != 0;
    facts.is_compiled_script = (place & kCompiledScript) != 0;
    facts.replaces_interpreted_frame = (place & kReplaces) != 0;
  }

  Address entries_;  // Room for kLargestSize, in pages that take no memory until they are touched.
  std::atomic<size_t> size_{kFirstSize};
  std::array<std::atomic<uint32_t>, kVersionCount> versions_{};
  // A filter of the areas of memory in which some entry's code has lain. It is only a hint.
  std::array<std::atomic<uint64_t>, kAreaWords> areas_{};
  std::atomic<size_t> arrivals_{0};  // Since it last grew.
};

}  // namespace vmp::internal
