#include <dlfcn.h>
#include <pthread.h>

#include "codemap/internal/out_of_memory.h"
#include "codemap/internal/registry.h"
#include "vm_profiler/alloc/relayed_sampler.h"
#include "vm_profiler/base/own_work.h"
#include "vm_profiler/chain/own_chains.h"
#include "vm_profiler/link/agent_link.h"
#include "vm_profiler/session/vmp_contact.h"

namespace vmp::internal::vmp_contact {
namespace {

// Nothing in this process reads it, so it is volatile.
[[gnu::used, gnu::retain, gnu::section(".vm_profiler")]] constinit volatile Descriptor descriptor;

const AgentLink* LinkToAgent();

// Null if the process has no agent.
const AgentLink* Agent() {
  static const AgentLink* const link = LinkToAgent();
  return link;
}

void RelayManagedHeap() { RelayAllocations(*Agent(), Profile::Heap::kManaged); }

const AgentLink* LinkToAgent() {
  if (std::getenv(kChannelVariable) == nullptr) return nullptr;
  const hook_support::ScopedOwnWork own_work;
  auto* const link = reinterpret_cast<LinkFunction*>(dlsym(RTLD_DEFAULT, kLinkFunction));
  if (link != nullptr)
    return link(Descriptor::kVersion, [] { return hook_support::own_work_depth != 0; });
  dlerror();  // Or the program would find our failure there.
  return nullptr;
}

void Send(EventKind kind, const auto&... parts) {
  if (const AgentLink* agent = Agent()) agent->send(kind, std::array{EventPart(parts)...});
}

void OnThreadPublished(const PublishedThread& thread) {
  descriptor.thread_offset = PlaceOfPublishedThreads();
  if (const AgentLink* agent = Agent()) agent->adopt_stacks(thread.stacks);
}

void OnChainAdded(const PublishedChains& chains, const ChainProgram& program) {
  descriptor.frame_chains = Address::Of(&chains).value();
  if (const AgentLink* agent = Agent()) agent->adopt_chain(program);
}

// The record and all that it points to, in the form that CopiedMemory reads. `vmp` can then use one
// reader for this and for a process that has no agent.
std::string SegmentsOf(const RegionRecord& record) {
  std::string segments;
  const auto add = [&segments](AddressRange range) {
    segments.append(PartOf(range)).append(range.start.As<const char>(), range.size);
  };
  add({Address::Of(&record), sizeof(PublishedRegion)});
  add({Address::Of(record.packed_source), record.source_size});
  add({Address::Of(record.file), sizeof *record.file});
  add(*record.file);
  if (record.rules == nullptr) return segments;
  const PublishedTable& table = record.rules->published;
  add({Address::Of(&table), sizeof table});
  for (const AddressRange array : {table.starts, table.rules, table.rare_rules, table.expressions})
    add(array);
  for (const AddressRange expression : record.rules->expression_ranges) add(expression);
  return segments;
}

// `vmp` finds native images and listings for itself.
void OnRegionChanged(const Registry& registry, Registry::Change change,
                     const RegionRecord& record) {
  if (record.layer == Layer::kNative || record.layer == Layer::kListed) return;
  const RegionEvent event{Address::Of(&registry.published()), record.id, record.start,
                          Address::Of(&record)};
  if (change == Registry::Change::kAdded) {
    SkipIfOutOfMemory([&] { Send(EventKind::kRegionAdded, PartOf(event), SegmentsOf(record)); });
  } else {
    Send(change == Registry::Change::kMoved ? EventKind::kRegionMoved : EventKind::kRegionRemoved,
         PartOf(event));
  }
}

// This runs before any of the host's static constructors, which may already use the library.
[[gnu::constructor(102)]] void OnLoad() {
  on_thread_published = OnThreadPublished;
  own_chains::on_added = OnChainAdded;
  if (Agent() == nullptr || Agent()->allocation_interval() == 0) return;
  RelayManagedHeap();
  pthread_atfork(nullptr, nullptr, RelayManagedHeap);
}

}  // namespace

void PublishCodeMap(CodeMap& map) {
  Registry& registry = CodeMapAccess::Of(map);
  std::atomic_ref(descriptor.code_map) = Address::Of(&registry.published()).value();
  if (Agent() != nullptr) registry.SetObserver(OnRegionChanged);
}

void NameThisThread(std::string_view name) { Send(EventKind::kThreadNamed, name); }

void SetThreadSampled(ThreadId thread, bool sampled) {
  Send(sampled ? EventKind::kThreadSwitchedOn : EventKind::kThreadSwitchedOff, PartOf(thread));
}

void AddMarker(const Marker& marker, Address caller) {
  if (Agent() == nullptr || !Agent()->is_recording()) return;
  const MarkerEvent event{marker.start ? marker.start->time_since_epoch() : nanoseconds(0)};
  Agent()->send_with_stack(EventKind::kMarker,
                           std::array{PartOf(event), marker.name, marker.detail},
                           marker.with_stack ? caller : Address());
}

void SetCounter(std::string_view name, int64_t value, CounterUnit unit) {
  Send(EventKind::kCounter, PartOf(CounterEvent{value, unit}), name);
}

void SetScriptSource(std::string_view file, std::string_view text) {
  Send(EventKind::kScriptSource, file, text);
}

}  // namespace vmp::internal::vmp_contact
