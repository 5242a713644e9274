#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "codemap/region.h"
#include "codemap/result.h"

namespace vmp {
namespace internal {
struct CodeMapAccess;
}  // namespace internal

// A place in a region. Unlike an address, it keeps its meaning when code moves or dies.
struct CodeLocation {
  RegionId region = RegionId::kNone;
  CodeOffset offset{};

  bool operator==(const CodeLocation&) const = default;
};

struct LocationDescription {
  Tier tier;
  std::vector<SourceFrame> frames;  // The region's function first, then those inlined into it.
};

// The registry of a process's code. It says what code is at an address, and how to unwind it.
//
// Regions lie in layers. In order of precedence, these are: overrides, ordinary regions, native
// modules, code that other JITs announce, and arenas. An address takes its name from the first
// layer that has a name for it, and its rule from the first that has a rule. Adding or moving a
// region evicts every region of the same layer that it overlaps, and a concurrent reader sees
// either the old regions or the new one.
//
// Any thread may call any method. Only Reader is async-signal-safe. Each change costs O(log n).
class CodeMap {
 public:
  class Reader;
  class NameKeeper;

  CodeMap();
  CodeMap(const CodeMap&) = delete;
  CodeMap& operator=(const CodeMap&) = delete;
  // Every Reader and NameKeeper must be destroyed before the map is.
  ~CodeMap();

  // Registers generated code or bytecode. Add the code before it first runs.
  Result<RegionId> Add(Region region);
  // Registers rules that take precedence over all others, including an ELF file's own. If the
  // region has no name, the code keeps its name from a lower layer.
  Result<RegionId> AddOverride(Region region);
  // Registers a default rule for the code in `range` that has no other rule. `name` is shown for
  // code that is in no other region.
  Result<RegionId> AddArena(AddressRange range, std::string name, const UnwindRule& rule);
  // Declares that `range` maps the same code as the addresses from `original` on. An alias lies in
  // the layer of ordinary regions. Aliases do not chain: a lookup through two finds nothing.
  Result<RegionId> AddAlias(AddressRange range, Address original);

  // Call Move or Remove after the last frame has left the code's old address, and before any frame
  // enters the new one. Both fail with kNotFound if the region was already removed or evicted.
  Status Move(RegionId id, Address new_start);
  Status Remove(RegionId id);

  // Returns the region's current range, or nothing if it was removed or evicted.
  std::optional<AddressRange> RangeOf(RegionId id) const;
  // Returns the tier and the source frames at `location`. This works while the region is
  // registered. After its removal, it works for as long as a NameKeeper holds the region, or a
  // Reader that could have found it exists.
  std::optional<LocationDescription> Describe(CodeLocation location) const;

 private:
  friend struct internal::CodeMapAccess;

  std::unique_ptr<internal::Registry> registry_;
};

// Looks up addresses. It is lock-free and async-signal-safe, even on a thread that was interrupted
// while changing the map or while using another Reader. A Reader never blocks a writer, but the
// memory that writers retire is not freed until the Reader is destroyed. Destroy it on the thread
// that created it.
class CodeMap::Reader {
 public:
  explicit Reader(const CodeMap& map);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader();

  std::optional<CodeLocation> Find(Address address) const;
  std::optional<UnwindRule> RuleAt(Address address) const;

 private:
  friend struct internal::CodeMapAccess;

  internal::Registry& registry_;
  void* pin_;
};

// Keeps removed regions describable for a consumer that reads locations some time after they were
// found. Producers must queue their locations before their Reader ends. The consumer loops:
//
//   keeper.BeginPass();
//   ... drain the queues, calling Describe ...
//   keeper.EndPass();
//
// Only one thread at a time may use a NameKeeper. It is not async-signal-safe.
class CodeMap::NameKeeper {
 public:
  explicit NameKeeper(const CodeMap& map);
  NameKeeper(const NameKeeper&) = delete;
  NameKeeper& operator=(const NameKeeper&) = delete;
  ~NameKeeper();

  void BeginPass();
  // Releases the removed regions that no Reader could still find when the pass began.
  void EndPass();

 private:
  struct State;

  internal::Registry& registry_;
  std::unique_ptr<State> state_;
};

}  // namespace vmp
