#include "codemap/internal/rule_validation.h"

#include <utility>

namespace vmp::internal {
namespace {

using Kind = Location::Kind;

class RuleCheck {
 public:
  RuleCheck(const UnwindRule& rule, size_t expression_count)
      : rule_(rule), expression_count_(expression_count) {}

  std::optional<RuleProblem> Run() const {
    if (const char* problem = CheckCfa()) return RuleProblem{"the CFA", problem};
    if (const char* problem = CheckReturnAddress())
      return RuleProblem{"the return address", problem};
    for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
      if (const char* problem = CheckRegister(rule_.registers[i]))
        return RuleProblem{cpu::kRegisterNames[i], problem};
    }
    for (const Location slot : {rule_.interpreter.function, rule_.interpreter.position}) {
      const char* problem = slot.kind == Kind::kUnchanged ? "has no location" : Check(slot);
      if (problem != nullptr) return RuleProblem{"an interpreter slot", problem};
    }
    if (rule_.interpreter.position_shift >= 64)
      return RuleProblem{"the position shift", "is 64 or more"};
    if (rule_.provenance > Provenance::kInferred)
      return RuleProblem{"the provenance", "must be kVm, kCompiler or kInferred"};
    return std::nullopt;
  }

 private:
  static const char* CheckBase(Register base) {
    return Raw(base) < cpu::kRegisterCount ? nullptr : "names a register that does not exist";
  }

  static const char* CheckSlot(Register base, int64_t offset) {
    if (base == cpu::kStackPointer && offset < -Abi::kRedZoneSize) {
      return "is read from below the red zone, where a signal overwrites it";
    }
    return CheckBase(base);
  }

  const char* CheckExpression(int32_t id) const {
    const bool known = id >= 0 && std::cmp_less(id, expression_count_);
    return known ? nullptr : "names an expression that was not added to this table";
  }

  const char* CheckCfa() const {
    const Cfa& cfa = rule_.cfa;
    switch (cfa.kind) {
      case Cfa::Kind::kRegister:
        if (cfa.base == cpu::kStackPointer && cfa.offset < 0) return "is below the stack pointer";
        return CheckBase(cfa.base);
      case Cfa::Kind::kLoaded:
        return CheckSlot(cfa.base, cfa.offset);
      case Cfa::Kind::kExpression:
        return CheckExpression(cfa.offset);
    }
    return "is of an unknown kind";
  }

  const char* CheckReturnAddress() const {
    const Location location = rule_.return_address;
    if (location.kind == Kind::kUnchanged) return "has no location";
    if (location.kind == Kind::kCfaValue) return "points into the stack";
    const bool cfa_is_stack_pointer = rule_[cpu::kStackPointer].kind == Kind::kUnchanged;
    if (location.kind == Kind::kAtCfa && location.offset >= 0 && cfa_is_stack_pointer) {
      return "is at or above the CFA, in the caller's frame";
    }
    return Check(location);
  }

  const char* CheckRegister(Location location) const {
    if (location.kind == Kind::kAtCfa && location == rule_.return_address) {
      return "shares its slot with the return address";
    }
    return Check(location);
  }

  const char* Check(Location location) const {
    switch (location.kind) {
      case Kind::kUnchanged:
      case Kind::kUndefined:
      case Kind::kCfaValue:
        return nullptr;
      case Kind::kAtCfa:
        if (rule_.cfa.kind != Cfa::Kind::kRegister) return nullptr;
        return CheckSlot(rule_.cfa.base, int64_t{rule_.cfa.offset} + location.offset);
      case Kind::kAtRegister:
        return CheckSlot(location.base, location.offset);
      case Kind::kRegisterValue:
        return CheckBase(location.base);
      case Kind::kAtExpression:
      case Kind::kExpressionValue:
        return CheckExpression(location.offset);
    }
    return "is of an unknown kind";
  }

  const UnwindRule& rule_;
  size_t expression_count_;
};

}  // namespace

std::optional<RuleProblem> ValidateRule(const UnwindRule& rule, size_t expression_count) {
  return RuleCheck(rule, expression_count).Run();
}

}  // namespace vmp::internal
