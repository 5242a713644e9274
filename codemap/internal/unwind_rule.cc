#include "codemap/unwind_rule.h"

#include <string_view>

namespace vmp {
namespace {

std::string Plus(std::string_view base, int32_t offset) {
  std::string text(base);
  if (offset > 0) text += '+';
  if (offset != 0) text += std::to_string(offset);
  return text;
}

std::string Plus(Register base, int32_t offset) {
  return Plus(Raw(base) < cpu::kRegisterCount ? cpu::kRegisterNames[Raw(base)] : "?", offset);
}

std::string Slot(const std::string& address) { return '[' + address + ']'; }

std::string Expression(int32_t id) { return "expression" + std::to_string(id); }

std::string Describe(const Cfa& cfa) {
  switch (cfa.kind) {
    case Cfa::Kind::kRegister:
      return Plus(cfa.base, cfa.offset);
    case Cfa::Kind::kLoaded:
      return Plus(Slot(Plus(cfa.base, cfa.offset)), cfa.addend);
    case Cfa::Kind::kExpression:
      return Expression(cfa.offset);
  }
  return "?";
}

std::string Describe(const Location& location) {
  switch (location.kind) {
    case Location::Kind::kUnchanged:
      return "unchanged";
    case Location::Kind::kUndefined:
      return "undefined";
    case Location::Kind::kAtCfa:
      return Slot(Plus("cfa", location.offset));
    case Location::Kind::kAtRegister:
      return Slot(Plus(location.base, location.offset));
    case Location::Kind::kAtExpression:
      return Slot(Expression(location.offset));
    case Location::Kind::kCfaValue:
      return Plus("cfa", location.offset);
    case Location::Kind::kRegisterValue:
      return Plus(location.base, location.offset);
    case Location::Kind::kExpressionValue:
      return Expression(location.offset);
  }
  return "?";
}

}  // namespace

std::string ToString(const UnwindRule& rule) {
  std::string text = "cfa=" + Describe(rule.cfa) + " ra=" + Describe(rule.return_address);
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (rule.registers[i].kind == Location::Kind::kUnchanged) continue;
    text.append(" ").append(cpu::kRegisterNames[i]).append("=").append(Describe(rule.registers[i]));
  }
  if (rule.interpreter.present()) {
    text += " function=" + Describe(rule.interpreter.function);
    text += " position=" + Describe(rule.interpreter.position);
  }
  if (rule.signal_frame) text += " signal-frame";
  if (rule.return_address_signed) text += " signed";
  return text;
}

}  // namespace vmp
