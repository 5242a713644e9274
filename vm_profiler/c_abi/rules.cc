#include "vm_profiler/c_abi/rules.h"

#include "codemap/eh_frame/export.h"
#include "codemap/eh_frame/import.h"
#include "codemap/infer/infer.h"
#include "codemap/layouts.h"
#include "vm_profiler/c_abi/boundary.h"

struct vmp_rules_builder : vmp::UnwindTableBuilder {};  // NOLINT(readability-identifier-naming)

using namespace vmp;
using namespace vmp::internal;

namespace {

Location ReadLocation(vmp_location location) {
  const Register base{location.base};
  return Choose(std::array{Location::Unchanged(), Location::Undefined(),
                           Location::AtCfa(location.offset), Location::At(base, location.offset),
                           Location::CfaPlus(location.offset), Location::In(base, location.offset)},
                location.kind, "a location's kind");
}

// Gives nothing for an expression.
std::optional<vmp_location> LocationForC(Location location) {
  const auto with_kind = [location](vmp_location_kind kind) {
    return vmp_location{kind, Raw(location.base), location.offset};
  };
  switch (location.kind) {
    case Location::Kind::kUnchanged:
      return with_kind(VMP_UNCHANGED);
    case Location::Kind::kUndefined:
      return with_kind(VMP_UNDEFINED);
    case Location::Kind::kAtCfa:
      return with_kind(VMP_AT_CFA);
    case Location::Kind::kAtRegister:
      return with_kind(VMP_AT_REGISTER);
    case Location::Kind::kCfaValue:
      return with_kind(VMP_CFA_PLUS);
    case Location::Kind::kRegisterValue:
      return with_kind(VMP_IN_REGISTER);
    case Location::Kind::kAtExpression:
    case Location::Kind::kExpressionValue:
      break;
  }
  return std::nullopt;
}

Layout ReadLayout(const vmp_layout* given) {
  const vmp_layout in = ReadSized(given, "layout");
  const layouts::LinkRegisters links{Register{in.caller_sp_register},
                                     Register{in.return_address_register},
                                     Register{in.frame_pointer_register}};
  switch (in.kind) {
    case VMP_FRAMELESS_LEAF:
      return layouts::FramelessLeaf(in.popped_bytes);
    case VMP_FRAME_POINTER_FUNCTION:
      return layouts::FramePointerFunction(in.popped_bytes);
    case VMP_FIXED_SIZE_FRAME:
      return layouts::FixedSizeFrame(in.frame_bytes, in.popped_bytes);
    case VMP_TAIL_CALL_SHUFFLE:
      return layouts::TailCallShuffle(links, in.popped_bytes);
    case VMP_DROPPING_ADAPTOR:
      return layouts::DroppingAdaptor(links);
    case VMP_ARGUMENTS_ADAPTOR:
      return layouts::ArgumentsAdaptor(links);
    case VMP_ENTRY_FRAME:
      return layouts::EntryFrame();
    case VMP_EXIT_FRAME:
      return layouts::ExitFrame(links);
  }
  throw std::invalid_argument("the layout's kind is unknown");
}

}  // namespace

UnwindRule internal::ReadRule(const vmp_rule* given) {
  const vmp_rule in = ReadSized(given, "rule");
  UnwindRule rule{.return_address = ReadLocation(in.return_address),
                  .signal_frame = in.signal_frame != 0,
                  .return_address_signed = in.return_address_signed != 0};
  if (in.cfa.kind == VMP_IN_REGISTER) {
    rule.cfa = Cfa::At(Register{in.cfa.base}, in.cfa.offset);
  } else if (in.cfa.kind == VMP_AT_REGISTER) {
    rule.cfa = Cfa::LoadedFrom(Register{in.cfa.base}, in.cfa.offset, in.cfa_addend);
  } else if (in.return_address.kind != VMP_UNDEFINED) {
    throw std::invalid_argument("the CFA must be VMP_IN_REGISTER or VMP_AT_REGISTER");
  }
  for (size_t i = 0; i < std::size(in.registers); ++i) {
    if (in.registers[i].kind == VMP_UNCHANGED) continue;
    if (i >= cpu::kRegisterCount)
      throw std::invalid_argument("register " + std::to_string(i) + " does not exist");
    rule.registers[i] = ReadLocation(in.registers[i]);
  }
  const auto slot = [](vmp_location at) {
    return at.kind == VMP_UNCHANGED ? Location::Undefined() : ReadLocation(at);
  };
  rule.interpreter = {slot(in.function), slot(in.position), in.position_shift, in.bias};
  return rule;
}

Status internal::WriteRule(const std::optional<UnwindRule>& rule, vmp_rule* out) {
  CheckSizeIsSet(out, "rule");
  if (!rule) return Error{ErrorCode::kNotFound, "there is no rule there"};
  const Cfa& cfa = rule->cfa;
  bool has_expression = cfa.kind == Cfa::Kind::kExpression;
  const auto convert = [&has_expression](Location location) {
    const std::optional<vmp_location> converted = LocationForC(location);
    has_expression |= !converted;
    return converted.value_or(vmp_location{});
  };
  vmp_rule whole{.cfa = {cfa.kind == Cfa::Kind::kLoaded ? VMP_AT_REGISTER : VMP_IN_REGISTER,
                         Raw(cfa.base), cfa.offset},
                 .cfa_addend = cfa.addend,
                 .return_address = convert(rule->return_address),
                 .function = convert(rule->interpreter.function),
                 .position = convert(rule->interpreter.position),
                 .position_shift = rule->interpreter.position_shift,
                 .bias = rule->interpreter.bias,
                 .signal_frame = rule->signal_frame ? 1 : 0,
                 .return_address_signed = rule->return_address_signed ? 1 : 0};
  std::ranges::transform(rule->registers, whole.registers, convert);
  if (has_expression)
    return Error{ErrorCode::kWrongState, "the rule has a DWARF expression, which C cannot hold"};
  WriteSized(whole, out);
  return {};
}

vmp_rules_builder* vmp_rules_builder_new() {
  return NewHandle([] { return new vmp_rules_builder; });
}

void vmp_rules_builder_free(vmp_rules_builder* builder) { delete builder; }

vmp_status vmp_rules_add(vmp_rules_builder* builder, uint32_t offset, const vmp_rule* rule) {
  return AtBoundary([&] {
    UnwindTableBuilder& table = Required(builder, "builder");
    rule != nullptr ? table.Add(CodeOffset{offset}, ReadRule(rule))
                    : table.AddGap(CodeOffset{offset});
    return Status();
  });
}

vmp_status vmp_rules_add_layout(vmp_rules_builder* builder, const vmp_layout* layout,
                                const uint32_t* offsets, size_t count) {
  return AtBoundary([&] {
    std::vector<CodeOffset> starts;
    for (const uint32_t offset : ArrayOf(offsets, count, "offsets"))
      starts.push_back(CodeOffset{offset});
    Required(builder, "builder").Add(ReadLayout(layout), starts);
    return Status();
  });
}

vmp_status vmp_rules_build(vmp_rules_builder* builder, vmp_rules** rules) {
  return AtBoundary([&] { return Give(Required(builder, "builder").Build(), rules); });
}

vmp_status vmp_rules_from_eh_frame(const void* section, size_t section_size,
                                   uintptr_t section_address, uintptr_t code, size_t code_size,
                                   vmp_rules** rules) {
  return AtBoundary([&]() -> Status {
    const auto imported =
        ImportEhFrame(ArrayOf(static_cast<const uint8_t*>(section), section_size, "section"),
                      Address(section_address), {Address(code), code_size});
    return imported.ok() ? Give(Result(imported->rules), rules) : imported.error();
  });
}

vmp_status vmp_rules_to_eh_frame(const vmp_rules* rules, uintptr_t code, size_t code_size,
                                 uintptr_t section_address, vmp_sink sink, void* context) {
  return AtBoundary([&]() -> Status {
    const auto section = ExportEhFrame(
        Required(rules, "rules"), {Address(code), code_size},
        section_address != 0 ? std::optional(Address(section_address)) : std::nullopt);
    if (!section.ok()) return section.error();
    return WriteTo(sink, context,
                   {reinterpret_cast<const char*>(section->data()), section->size()});
  });
}

vmp_status vmp_rules_at(const vmp_rules* rules, uint32_t offset, vmp_rule* rule) {
  return AtBoundary(
      [&] { return WriteRule(Required(rules, "rules").RuleAt(CodeOffset{offset}), rule); });
}

vmp_status vmp_infer_rules(const void* code, size_t code_size, uintptr_t address,
                           const vmp_infer_options* options, vmp_rules** rules,
                           size_t* unsure_instructions) {
  return AtBoundary([&]() -> Status {
    const vmp_infer_options in =
        options != nullptr ? ReadSized(options, "options") : vmp_infer_options{};
    InferOptions chosen{.callees_pop_arguments = in.callees_pop_arguments != 0,
                        .first_call_builds_frame = in.first_call_builds_frame != 0};
    for (const vmp_entry& entry : ArrayOf(in.entries, in.entry_count, "entries"))
      chosen.entries.push_back({CodeOffset{entry.offset}, ReadRule(entry.rule)});
    if (in.supplied != nullptr) chosen.supplied = *in.supplied;
    const auto inferred = InferRules(ArrayOf(static_cast<const uint8_t*>(code), code_size, "code"),
                                     Address(address), chosen);
    if (!inferred.ok()) return inferred.error();
    if (unsure_instructions != nullptr) *unsure_instructions = inferred->unsure_instructions;
    return Give(Result(inferred->rules), rules);
  });
}

void vmp_rules_free(vmp_rules* rules) { delete rules; }
