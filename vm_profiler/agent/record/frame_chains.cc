#include "vm_profiler/agent/record/frame_chains.h"

#include <dlfcn.h>

#include <cerrno>

#include "vm_profiler/adapters/cpython/cpython.h"
#include "vm_profiler/agent/agent.h"
#include "vm_profiler/agent/record/connection.h"
#include "vm_profiler/agent/record/signal_sampler.h"
#include "vm_profiler/chain/compiler.h"
#include "vm_profiler/chain/own_chains.h"
#include "vm_profiler/walk/memory.h"

// It is weak, so it is null in any program but CPython.
extern "C" [[gnu::weak]] const char* Py_GetVersion();  // NOLINT(readability-identifier-naming)

namespace vmp::cli::agent {
namespace {

namespace own_chains = internal::own_chains;

class ThisProcess final : public cpython_adapter::Process {
 public:
  Address Find(const char* symbol) override {
    const void* found = dlsym(RTLD_DEFAULT, symbol);
    if (found == nullptr) dlerror();  // Or the program would find our failure there.
    return Address::Of(found);
  }
  bool Read(Address from, std::span<char> to) override {
    return internal::LocalMemory().LoadBytes(from, to);
  }
};

}  // namespace

void AdoptChain(const internal::ChainProgram& program) {
  if (!IsConnected()) return;
  const int programs_errno = errno;
  if (const Status added = own_chains::Add(program); !added.ok())
    ReportProblem(added.error().message);
  if (settings().uses_signals)
    signal_sampler::SampleThisThread(AgentThread::This(), RoleForNewThread());
  AnnounceChains();
  errno = programs_errno;
}

void AdoptChainOfKnownInterpreter() {
  if (Py_GetVersion == nullptr) return;
  ThisProcess process;
  const Result<FrameChain> chain = cpython_adapter::DescribeFrames(process);
  if (!chain.ok()) {
    ReportProblem(chain.error().message);
    return;
  }
  const auto program = internal::CompileChain(chain.value());
  program.ok() ? AdoptChain(*program.value()) : ReportProblem(program.error().message);
}

void AnnounceChains() {
  if (own_chains::Exist()) Send(AgentThread::This().id, EventKind::kChainAdopted);
}

internal::SignalRole RoleForNewThread() {
  return own_chains::Exist() ? internal::SignalRole::kEverything : settings().role;
}

}  // namespace vmp::cli::agent
