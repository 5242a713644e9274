// On Windows, `vmp` puts no agent in a program. It only reads the descriptor from outside.
#include "codemap/internal/registry.h"
#include "vm_profiler/chain/own_chains.h"
#include "vm_profiler/link/descriptor.h"
#include "vm_profiler/session/vmp_contact.h"

namespace vmp::internal::vmp_contact {
namespace {

// Nothing in this process reads it, so it is volatile. Its section has as much of the name
// kDescriptorSection as fits.
[[gnu::used, gnu::section(".vm_prof")]] constinit volatile Descriptor descriptor;

// This runs before any of the host's static constructors, which may already use the library.
[[gnu::constructor(102)]] void OnLoad() {
  on_thread_published = [](const PublishedThread&) {
    descriptor.thread_offset = PlaceOfPublishedThreads();
  };
  own_chains::on_added = [](const PublishedChains& chains, const ChainProgram&) {
    descriptor.frame_chains = Address::Of(&chains).value();
  };
}

}  // namespace

void PublishCodeMap(CodeMap& map) {
  descriptor.code_map = Address::Of(&CodeMapAccess::Of(map).published()).value();
}

void NameThisThread(std::string_view /*name*/) {}
void SetThreadSampled(ThreadId /*thread*/, bool /*sampled*/) {}
void AddMarker(const Marker& /*marker*/, Address /*caller*/) {}
void SetCounter(std::string_view /*name*/, int64_t /*value*/, CounterUnit /*unit*/) {}
void SetScriptSource(std::string_view /*file*/, std::string_view /*text*/) {}

}  // namespace vmp::internal::vmp_contact
