// Prints how many instructions a call and a resume take in the test VM's chain interpreter.
#include <iostream>

#include "jit_test_vm/runtime/vm.h"
#include "vm_profiler/verifier.h"

int main() try {
  using namespace jit_test_vm;
  const auto vm = Vm::Load("t.vm", R"(
    fn leaf() {}
    fn calls(n) { while n > 0 { leaf(); n = n - 1; } }
    fn yields(depth) { if depth > 0 { yields(depth - 1); } while 1 { yield(0); } }
    let shallow = coroutine(yields);
    let deep = coroutine(yields);
    resume(shallow, 0);
    resume(deep, 100);
    calls(1);
    fn resumes(n) { while n > 0 { resume(shallow, 0); n = n - 1; } }
    fn deep_resumes(n) { while n > 0 { resume(deep, 0); n = n - 1; } })",
                           {Tiers::kChain})
                      .value();
  vm->Run().OrAbort();
  for (const char* name : {"calls", "resumes", "deep_resumes"}) {
    const auto steps = [&](int64_t turns) {
      const auto run = [&] { vm->Run(name, std::array{Value::Integer(turns)}).value(); };
      run();
      return vmp::Verify(run, {.max_depth = 4})->steps;
    };
    std::cout << (steps(20) - steps(10)) / 10 << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
