// Functions that the host gives to scripts.
#pragma once

#include <span>
#include <string>

#include "jit_test_vm/runtime/vm.h"

namespace jit_test_vm {

// One call of a host function. The number of arguments has been checked.
class HostCall {
 public:
  HostCall(Vm& vm, const HostFunction& function, Arguments arguments)
      : vm(vm), arguments(arguments), function_(function), site_(vm.state().call_site) {}

  // Raises an error at the call, made of the function's name and `problem`. The host function must
  // return the result.
  Value Fail(const std::string& problem) const {
    return vm.Fail(site_, std::string(function_.name) + ' ' + problem);
  }
  // Calls back into the script. If the result is Value::Error, the host function must return it.
  Value CallBack(Function& callee, Arguments with) const {
    vm.state().call_site = site_;
    return vm.Call(callee, with);
  }

  Vm& vm;
  Arguments arguments;

 private:
  const HostFunction& function_;
  SourcePosition site_;
};

// The NativeEntry of every host function.
Value CallHost(State& state, Function& callee, const Value* arguments, size_t count) noexcept;

std::span<const HostFunction> Builtins();

}  // namespace jit_test_vm
