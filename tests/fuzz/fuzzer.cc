// libFuzzer's entry points. FUZZ_TARGET names the target, and FUZZ_SEED the file to put its seed
// in.
#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "tests/fuzz/targets.h"

namespace {
const vmp::fuzz::Target* target = nullptr;
}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("FUZZ_TARGET");
  const auto& targets = vmp::fuzz::Targets();
  const auto found =
      std::ranges::find(targets, name != nullptr ? name : "", &vmp::fuzz::Target::name);
  if (found == targets.end()) {
    std::cerr << "FUZZ_TARGET must be one of:";
    for (const vmp::fuzz::Target& each : targets) std::cerr << ' ' << each.name;
    std::cerr << '\n';
    std::exit(2);
  }
  target = &*found;
  if (const char* seed = std::getenv("FUZZ_SEED")) std::ofstream(seed) << target->seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target->run({data, size});
  return 0;
}
