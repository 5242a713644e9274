// Changes and lookups at random places among many regions. $LIBGCC is the peer's library.
#include <benchmark/benchmark.h>
#include <malloc.h>

#include <algorithm>
#include <map>
#include <random>

#include "codemap/code_map.h"
#include "codemap/layouts.h"
#include "tests/benchmarks/peers.h"

namespace vmp::bench {
namespace {

// Slots with even numbers hold a function, and those between them are free.
constexpr size_t kSlotSize = 2048;
Address SlotAt(size_t index) { return Address(size_t{1} << 40) + index * kSlotSize; }
uint32_t SizeAt(size_t index) { return static_cast<uint32_t>(64 + index / 2 % 480 * 4); }

std::vector<size_t> ShuffledSlots(size_t count, size_t parity) {
  std::vector<size_t> slots(count);
  for (size_t i = 0; i < count; ++i) slots[i] = 2 * i + parity;
  std::ranges::shuffle(slots, std::mt19937(parity));
  return slots;
}

size_t BytesInUse() { return mallinfo2().uordblks + mallinfo2().hblkhd; }

class Ours {
 public:
  using Prepared = UnwindTable;

  // A typical region is a frame-pointer function in one of 100 files, with eight lines.
  explicit Ours(size_t count) {
    const std::vector<size_t> slots = ShuffledSlots(count, 0);
    const size_t before = BytesInUse();
    for (const size_t slot : slots) {
      Region region{{SlotAt(slot), SizeAt(slot)},
                    {"", "/srv/app/lib/module" + std::to_string(slot / 2 % 100) + ".js", 500},
                    Tier::kBaseline,
                    Prepare(slot)};
      for (uint32_t i = 0; i < 8; ++i)
        region.positions.push_back({CodeOffset{SizeAt(slot) / 8 * i}, {500 + 2 * i, 5 + i}});
      map_.Add(std::move(region)).value();
    }
    bytes_per_region = static_cast<double>(BytesInUse() - before) / static_cast<double>(count);
  }

  static Prepared Prepare(size_t slot) {
    const std::vector<CodeOffset> starts = {
        {}, CodeOffset{1}, CodeOffset{4}, CodeOffset{SizeAt(slot) - 1}};
    return UnwindTableBuilder().Add(layouts::FramePointerFunction(), starts).Build().value();
  }
  void AddAndRemove(size_t slot, const Prepared& rules) {
    map_.Remove(
            map_.Add({{SlotAt(slot), SizeAt(slot)}, {"function"}, Tier::kBaseline, rules}).value())
        .OrAbort();
  }
  bool Find(Address address) const { return CodeMap::Reader(map_).Find(address).has_value(); }

  double bytes_per_region = 0;

 private:
  CodeMap map_;
};

class Libgcc {
 public:
  // A CIE, an FDE with absolute addresses, and the terminator.
  struct [[gnu::packed]] Prepared {
    uint32_t cie_size = 20, cie_id = 0;
    std::array<uint8_t, 16> cie = {1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1};
    uint32_t fde_size = 28, distance_to_cie = 28;
    uint64_t start = 0, size = 0;
    std::array<uint8_t, 8> rows = {0x41, 0x0e, 16, 0x86, 2, 0x43, 0x0d, 6};
    uint64_t terminator = 0;
  };

  // Its registry is global, so there can be only one.
  explicit Libgcc(size_t count) {
    for (const size_t slot : ShuffledSlots(count, 0)) register_(new Prepared(Prepare(slot)));
  }

  static Prepared Prepare(size_t slot) {
    return {.start = SlotAt(slot).value(), .size = SizeAt(slot)};
  }
  void AddAndRemove(size_t /*slot*/, const Prepared& frame) {
    register_(&frame);
    deregister_(&frame);
  }
  bool Find(Address address) const {
    std::array<void*, 3> bases{};
    return find_(address, static_cast<void*>(bases.data())) != nullptr;
  }

 private:
  const char* library_ = std::getenv("LIBGCC");
  void (*register_)(const void*) = Peer<void(const void*)>(library_, "__register_frame");
  void (*deregister_)(const void*) = Peer<void(const void*)>(library_, "__deregister_frame");
  void* (*find_)(Address, void*) = Peer<void*(Address, void*)>(library_, "_Unwind_Find_FDE");
};

template <typename Registry>
Registry& Filled(const benchmark::State& state) {
  static std::map<int64_t, Registry> by_count;
  return by_count.try_emplace(state.range(), static_cast<size_t>(state.range())).first->second;
}

// The rules are ready, and fresh in the cache, as they are just after compiling.
template <typename Registry>
void AddAndRemove(benchmark::State& state) {
  auto& registry = Filled<Registry>(state);
  const std::vector<size_t> slots = ShuffledSlots(static_cast<size_t>(state.range()), 1);
  typename Registry::Prepared prepared = Registry::Prepare(0);
  for (size_t next = 0; state.KeepRunning(); next = (next + 1) % slots.size()) {
    if constexpr (std::same_as<Registry, Libgcc>) prepared = Registry::Prepare(slots[next]);
    registry.AddAndRemove(slots[next], prepared);
  }
  if constexpr (std::same_as<Registry, Ours>)
    state.counters["bytes_per_region"] = registry.bytes_per_region;
}
BENCHMARK(AddAndRemove<Ours>)->Arg(100'000)->Arg(1'000'000);
BENCHMARK(AddAndRemove<Libgcc>)->Arg(100'000);

template <typename Registry>
void Lookup(benchmark::State& state) {
  const auto& registry = Filled<Registry>(state);
  const std::vector<size_t> slots = ShuffledSlots(static_cast<size_t>(state.range()), 0);
  for (const size_t slot : slots) registry.Find(SlotAt(slot));  // libgcc finishes its work lazily.
  std::minstd_rand random(1);
  for ([[maybe_unused]] auto turn : state) {
    if (!registry.Find(SlotAt(random() % slots.size() * 2) + 32)) state.SkipWithError("not found");
  }
}
BENCHMARK(Lookup<Ours>)->Arg(100'000);
BENCHMARK(Lookup<Libgcc>)->Arg(100'000);

}  // namespace
}  // namespace vmp::bench

BENCHMARK_MAIN();
