#include "jit_test_vm/runtime/host.h"

#include <cstdlib>
#include <utility>

#include "jit_test_vm/jit/jit.h"
#include "jit_test_vm/runtime/coroutine.h"
#include "jit_test_vm/runtime/system.h"

namespace jit_test_vm {
namespace builtin {
namespace {

Value Print(HostCall& call) {
  std::string line;
  for (const Value value : call.arguments) {
    if (!line.empty()) line += ' ';
    if (value.is_integer()) line += std::to_string(value.integer());
    if (const Function* function = value.function())
      line.append("<fn ").append(function->name) += '>';
    if (value.array() != nullptr) line += "<array>";
    if (value.coroutine() != nullptr) line += "<coroutine>";
  }
  *call.vm.options().output << line << '\n';
  return {};
}

Value NewArray(HostCall& call) {
  const Value length = call.arguments[0];
  if (!length.is_integer() || length.integer() < 0) return call.Fail("needs a length of 0 or more");
  Array* array = call.vm.heap().NewArray(static_cast<size_t>(length.integer()));
  return array != nullptr ? Value::Of(array) : call.Fail("ran out of memory");
}

Value Length(HostCall& call) {
  const Array* array = call.arguments[0].array();
  return array != nullptr ? Value::Integer(std::ssize(array->elements))
                          : call.Fail("needs an array");
}

// get(array, index) and set(array, index, value)
Value Element(HostCall& call) {
  Array* array = call.arguments[0].array();
  const Value index = call.arguments[1];
  if (array == nullptr || !index.is_integer()) return call.Fail("needs an array and an integer");
  if (index.integer() < 0 || index.integer() >= std::ssize(array->elements)) {
    return call.Fail("was given index " + std::to_string(index.integer()) + " in an array of " +
                     std::to_string(array->elements.size()));
  }
  Value& element = array->elements[static_cast<size_t>(index.integer())];
  if (call.arguments.size() == 3) element = call.arguments[2];
  return element;
}

struct Sorting final : Comparison {
  Sorting(HostCall& call, Function& compare) : call(call), compare(compare) {}

  // qsort cannot be left early, so after an error it is told that everything is equal.
  int Compare(Value left, Value right) override {
    if (failed) return 0;
    const Value order = call.CallBack(compare, std::array{left, right});
    if (order.is_integer()) return static_cast<int>(std::clamp<int64_t>(order.integer(), -1, 1));
    if (order != Value::Error()) call.Fail("needs a comparison that returns an integer");
    failed = true;
    return 0;
  }

  HostCall& call;
  Function& compare;
  bool failed = false;
};

Value Sort(HostCall& call) {
  Array* array = call.arguments[0].array();
  Function* compare = call.arguments[1].function();
  if (array == nullptr || compare == nullptr) return call.Fail("needs an array and a function");
  Sorting sorting{call, *compare};
  if (!array->elements.empty()) {
    // It sorts a copy, since the comparison may cause a collection.
    auto& held = call.vm.heap().held_values;
    const auto copy = held.emplace(held.end(), array->elements.begin(), array->elements.end());
    SortInCLibrary(*copy, sorting);
    std::ranges::copy(*copy, array->elements.begin());
    held.erase(copy);
  }
  return sorting.failed ? Value::Error() : call.arguments[0];
}

Value Checksum(HostCall& call) {
  const Array* array = call.arguments[0].array();
  if (array == nullptr || !std::ranges::all_of(array->elements, &Value::is_integer)) {
    return call.Fail("needs an array of integers");
  }
  return Value::Integer(
      call.vm.jit().stubs().checksum(array->elements.data(), array->elements.size()));
}

Value Apply(HostCall& call) {
  Function* callee = call.arguments.empty() ? nullptr : call.arguments[0].function();
  if (callee == nullptr) return call.Fail("needs a function");
  return call.CallBack(*callee, call.arguments.subspan(1));
}

Value Collect(HostCall& call) {
  call.vm.heap().Collect();
  return {};
}

Value FlushCode(HostCall& call) {
  call.vm.jit().DiscardAllCode();
  return {};
}

}  // namespace
}  // namespace builtin

Value CallHost(State& state, Function& callee, const Value* arguments, size_t count) noexcept {
  const HostFunction& host = *callee.host;
  HostCall call(*state.vm, host, {arguments, count});
  // The stack is checked here too, because host functions can call each other without end, through
  // `apply` or `sort`.
  if (vmp::Address::Of(__builtin_dwarf_cfa()) < state.stack_limit) {
    return state.vm->Fail(state.call_site, Fault::kStackOverflow);
  }
  if (host.parameter_count != CallTarget::kAnyCount &&
      std::cmp_not_equal(count, host.parameter_count)) {
    return call.Fail("takes " + std::to_string(host.parameter_count) +
                     (host.parameter_count == 1 ? " argument, not " : " arguments, not ") +
                     std::to_string(count));
  }
  return host.run(call);
}

std::span<const HostFunction> Builtins() {
  static constexpr auto kBuiltins = std::to_array<HostFunction>({
      {"print", CallTarget::kAnyCount, builtin::Print},
      {"array", 1, builtin::NewArray},
      {"length", 1, builtin::Length},
      {"get", 2, builtin::Element},
      {"set", 3, builtin::Element},
      {"sort", 2, builtin::Sort},
      {"checksum", 1, builtin::Checksum},
      {"apply", CallTarget::kAnyCount, builtin::Apply},
      {"coroutine", 1, builtin::NewCoroutine},
      {"resume", 2, builtin::Resume},
      {"yield", 1, builtin::Yield},
      {"finished", 1, builtin::Finished},
      {"gc", 0, builtin::Collect},
      {"flush_code", 0, builtin::FlushCode},
  });
  return kBuiltins;
}

}  // namespace jit_test_vm
