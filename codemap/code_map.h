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

// What code is where, and how to step out of it.
//
// Regions lie in layers. An address takes its name, and separately its rule, from the first of
// these that has one: overrides, regions, native modules, what other JITs announce, arenas. Adding
// or moving a region evicts every region of the same layer that it overlaps, and a concurrent
// reader sees either the old regions or the new one.
//
// Any thread may call any method. Only Reader is async-signal-safe. Each change costs O(log n).
class CodeMap {
 public:
  class Reader;
  class NameKeeper;

  CodeMap();
  CodeMap(const CodeMap&) = delete;
  CodeMap& operator=(const CodeMap&) = delete;
  // No Reader or NameKeeper may be left.
  ~CodeMap();

  // Generated code, or bytecode. Add it before it first runs.
  Result<RegionId> Add(Region region);
  // Rules that beat all others, such as an ELF file's own. With no name, the name beneath shows.
  Result<RegionId> AddOverride(Region region);
  // A rule for all code in `range` that has no other. The name is for code in no region.
  Result<RegionId> AddArena(AddressRange range, std::string name, const UnwindRule& rule);
  // Says that `range` maps the same code as the addresses from `original` on. An alias lies in the
  // layer of regions. An alias of an alias finds nothing.
  Result<RegionId> AddAlias(AddressRange range, Address original);

  // Call these after the last frame has left the old place, and before any enters the new one.
  // They fail with kNotFound if the region was already removed or evicted.
  Status Move(RegionId id, Address new_start);
  Status Remove(RegionId id);

  // Where the region is now, unless it was removed or evicted.
  std::optional<AddressRange> RangeOf(RegionId id) const;
  // Works while the region is registered, and afterwards for as long as a Reader that could have
  // found it exists or a NameKeeper holds it.
  std::optional<LocationDescription> Describe(CodeLocation location) const;

 private:
  friend struct internal::CodeMapAccess;

  std::unique_ptr<internal::Registry> registry_;
};

// Looks up addresses. Lock-free and async-signal-safe, also on a thread that was interrupted while
// changing the map or while using another Reader. A Reader never holds up a writer, but memory
// that writers give up is not freed until it ends. Destroy it on the thread that made it.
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
// One thread at a time. Not async-signal-safe.
class CodeMap::NameKeeper {
 public:
  explicit NameKeeper(const CodeMap& map);
  NameKeeper(const NameKeeper&) = delete;
  NameKeeper& operator=(const NameKeeper&) = delete;
  ~NameKeeper();

  void BeginPass();
  // Lets go of the regions that no Reader could still find when the pass began.
  void EndPass();

 private:
  struct State;

  internal::Registry& registry_;
  std::unique_ptr<State> state_;
};

}  // namespace vmp
