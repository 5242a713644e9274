#pragma once

#include <functional>
#include <iostream>
#include <span>
#include <vector>

#include "codemap/region.h"
#include "jit_test_vm/jit/sequence.h"
#include "jit_test_vm/runtime/state.h"

namespace jit_test_vm {

// Lets the verifier and tests watch the VM's code come into being.
class CodeObserver {
 public:
  virtual ~CodeObserver() = default;

  virtual void RunCompiler(const std::function<void()>& work) { work(); }
  // Called before generated code is registered. The region's range is not yet known.
  virtual void OnEmitted(vmp::Region& /*region*/, std::span<const SequenceStart> /*sequences*/) {}
  // Called after generated code or bytecode has been registered.
  virtual void OnRegistered(vmp::RegionId /*id*/, size_t /*size*/) {}
};

enum class Tiers : uint8_t {
  kInterpreter,
  kJit,    // Every function is compiled before its first call.
  kAuto,   // Functions start in the interpreter.
  kChain,  // The other interpreter, whose frames are a chain on the heap. Nothing is compiled.
};

// Where the unwind rules of generated code come from.
enum class Rules : uint8_t {
  kEmitted,
  kInferred,  // From the machine code, as for a VM that has none.
  kCorrupt,   // Wrong at the start of each function, for a verifier to find.
  kWithheld,  // The code is not even registered, as in a VM that knows nothing of the profiler.
};

struct VmOptions {
  Tiers tiers = Tiers::kAuto;
  int64_t calls_before_baseline = 20;
  int64_t heat_before_optimizing = 1000;
  int64_t turns_before_osr = 1000;
  bool traced = false;  // See TraceEvent.
  std::ostream* output = &std::cout;
  std::vector<HostFunction> host_functions;  // In addition to the built-in ones.
  CodeObserver* observer = nullptr;
  std::string isolate = "main";  // Labels its samples, so that VMs can share threads.
  Rules rules = Rules::kEmitted;
};

}  // namespace jit_test_vm
