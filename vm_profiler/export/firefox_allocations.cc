#include "vm_profiler/export/firefox_allocations.h"

#include <algorithm>

namespace vmp::internal {
namespace {

using Allocation = Profile::Allocation;

// Writes the "nativeAllocations" table. It is the only one that can hold frees, so both heaps go in
// it. The viewer matches a free to an allocation by address, within one thread's table. The profile
// has no addresses, so each block gets a serial number instead.
void WriteAllocationsAndFrees(const Profile::Thread& thread, Json& json) {
  struct Row {
    std::chrono::nanoseconds time;
    int64_t weight;
    StackIndex stack;
    size_t address;
  };
  std::vector<Row> rows;
  size_t address = 0;
  for (const Allocation& block : thread.allocations) {
    // The viewer tells a free by its negative weight, so it cannot show an empty block.
    if (block.size == 0) continue;
    rows.push_back({block.time, block.estimated_bytes(), block.stack, ++address});
    if (block.freed_at)
      rows.push_back({*block.freed_at, -block.estimated_bytes(), block.stack, address});
  }
  if (rows.empty()) return;
  std::ranges::stable_sort(rows, {}, &Row::time);
  json.Table("nativeAllocations", rows, [&] {
    json.Column("time", rows, [](const Row& row) { return Milliseconds(row.time); });
    json.Column("weight", rows, &Row::weight);
    json.Member("weightType", "bytes");
    json.Column("stack", rows, &Row::stack);
    json.Column("memoryAddress", rows, &Row::address);
    json.ConstantColumn("threadId", rows, thread.id);
  });
}

void WriteManagedAllocations(const Profile& profile, const Profile::Thread& thread, Json& json) {
  std::vector<Allocation> rows;
  std::ranges::copy_if(thread.allocations, std::back_inserter(rows), [](const Allocation& block) {
    return block.heap == Profile::Heap::kManaged && !block.carried_over;
  });
  if (rows.empty()) return;
  json.Table("jsAllocations", rows, [&] {
    json.Column("time", rows, [](const Allocation& block) { return Milliseconds(block.time); });
    json.Column("weight", rows, &Allocation::estimated_bytes);
    json.Member("weightType", "bytes");
    json.Column("stack", rows, &Allocation::stack);
    for (const char* key : {"className", "typeName"})
      json.Column(key, rows, [&](const Allocation& block) { return TypeName(profile, block); });
    json.ConstantColumn("coarseType", rows, std::string_view("Object"));
    json.ConstantColumn("inNursery", rows, false);
  });
}

}  // namespace

void WriteFirefoxAllocations(const Profile& profile, const Profile::Thread& thread, Json& json) {
  WriteAllocationsAndFrees(thread, json);
  WriteManagedAllocations(profile, thread, json);
}

}  // namespace vmp::internal
