#pragma once

#include <string>

#include "jit_test_vm/jit/jit.h"
#include "jit_test_vm/runtime/options.h"
#include "vm_profiler/verifier.h"

namespace jit_test_vm {

struct VerifiedRun {
  vmp::Status script;
  vmp::VerifyReport report;
  Jit::Counts jit;
};

// Runs a script under the verifier, which checks each walk's return addresses, and checks its
// script frames and lines against a ScriptStack. Only the JIT compiler itself runs unchecked.
vmp::Result<VerifiedRun> RunVerified(const std::string& file, std::string_view source,
                                     VmOptions options, vmp::VerifyOptions verify_options = {});

}  // namespace jit_test_vm
