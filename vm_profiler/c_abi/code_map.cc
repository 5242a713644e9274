#include "codemap/eh_frame/import.h"
#include "codemap/infer/infer.h"
#include "codemap/layouts.h"
#include "vm_profiler/c_abi/boundary.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/session/this_process.h"

// NOLINTBEGIN(readability-identifier-naming)
struct vmp_rules_builder : vmp::UnwindTableBuilder {};
struct vmp_rules : vmp::UnwindTable {};
// NOLINTEND(readability-identifier-naming)

using namespace vmp;
using namespace vmp::internal;

namespace {

constexpr std::array kTiers = {Tier::kBaseline, Tier::kOptimized, Tier::kInterpreted,
                               Tier::kStub,     Tier::kNative,    Tier::kJit};

Location ReadLocation(vmp_location location) {
  const Register base{location.base};
  return Choose(std::array{Location::Unchanged(), Location::Undefined(),
                           Location::AtCfa(location.offset), Location::At(base, location.offset),
                           Location::CfaPlus(location.offset), Location::In(base, location.offset)},
                location.kind, "a location's kind");
}

UnwindRule ReadRule(const vmp_rule* given) {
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

SourceFunction ReadFunction(const vmp_function& function) {
  return {std::string(OrEmpty(function.name)), std::string(OrEmpty(function.file)), function.line};
}

Region ReadRegion(const vmp_region* given) {
  const vmp_region in = ReadSized(given, "region");
  const auto index = [](uint32_t from_one) { return static_cast<InlinedCallIndex>(from_one - 1); };
  Region region{.range = {Address(in.code), in.code_size},
                .function = ReadFunction(in.function),
                .tier = Choose(kTiers, in.tier, "the tier"),
                .replaces_interpreted_frame = in.replaces_interpreted_frame != 0};
  if (in.rules != nullptr) region.rules = *in.rules;
  for (const vmp_position& row : ArrayOf(in.positions, in.position_count, "positions")) {
    region.positions.push_back(
        {CodeOffset{row.offset}, {row.line, row.column}, index(row.inlined_call)});
  }
  for (const vmp_inlined_call& call :
       ArrayOf(in.inlined_calls, in.inlined_call_count, "inlined_calls")) {
    region.inlined_calls.push_back(
        {ReadFunction(call.callee), {call.call_line, call.call_column}, index(call.caller)});
  }
  return region;
}

Status GiveId(const Result<RegionId>& added, vmp_region_id* id) {
  if (!added.ok()) return added.error();
  if (id != nullptr) *id = Raw(added.value());
  return {};
}

}  // namespace

vmp_rules_builder* vmp_rules_builder_new() {
  vmp_rules_builder* builder = nullptr;
  AtBoundary([&builder] {
    builder = new vmp_rules_builder;
    return Status();
  });
  return builder;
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

vmp_code_map* vmp_code_map_new() {
  std::unique_ptr<vmp_code_map> map;
  const vmp_status status = AtBoundary([&map] {
    map = std::make_unique<vmp_code_map>();
    return Status();
  });
  return status == VMP_OK ? map.release() : nullptr;
}

void vmp_code_map_free(vmp_code_map* map) { delete map; }

vmp_status vmp_refresh_native_code(vmp_code_map* map) {
  return AtBoundary([map] {
    map != nullptr ? map->modules.Refresh() : ThisProcess::Get().discovery.modules().Refresh();
    return Status();
  });
}

vmp_status vmp_add_region(vmp_code_map* map, const vmp_region* region, vmp_region_id* id) {
  return AtBoundary([&] { return GiveId(MapOf(map).Add(ReadRegion(region)), id); });
}

vmp_status vmp_add_override(vmp_code_map* map, const vmp_region* region, vmp_region_id* id) {
  return AtBoundary([&] { return GiveId(MapOf(map).AddOverride(ReadRegion(region)), id); });
}

vmp_status vmp_add_arena(vmp_code_map* map, uintptr_t start, size_t size, const char* name,
                         const vmp_rule* rule, vmp_region_id* id) {
  return AtBoundary([&] {
    return GiveId(
        MapOf(map).AddArena({Address(start), size}, std::string(OrEmpty(name)), ReadRule(rule)),
        id);
  });
}

vmp_status vmp_add_alias(vmp_code_map* map, uintptr_t start, size_t size, uintptr_t original,
                         vmp_region_id* id) {
  return AtBoundary(
      [&] { return GiveId(MapOf(map).AddAlias({Address(start), size}, Address(original)), id); });
}

vmp_status vmp_move_region(vmp_code_map* map, vmp_region_id id, uintptr_t new_start) {
  return AtBoundary([&] { return MapOf(map).Move(RegionId{id}, Address(new_start)); });
}

vmp_status vmp_remove_region(vmp_code_map* map, vmp_region_id id) {
  return AtBoundary([&] { return MapOf(map).Remove(RegionId{id}); });
}

vmp_status vmp_describe(vmp_code_map* map, vmp_region_id id, uint32_t offset,
                        void (*visit)(void*, const vmp_function*, uint32_t, vmp_tier),
                        void* context) {
  return AtBoundary([&]() -> Status {
    const auto description = MapOf(map).Describe({RegionId{id}, CodeOffset{offset}});
    if (!description)
      return Error{ErrorCode::kNotFound, "region " + std::to_string(id) + " is not known"};
    const auto tier =
        static_cast<vmp_tier>(std::ranges::find(kTiers, description->tier) - kTiers.begin());
    for (const auto& [source, position] : description->frames) {
      const vmp_function function{source.name.c_str(), source.file.c_str(), source.line};
      Required(visit, "visit")(context, &function, position.line, tier);
    }
    return {};
  });
}

vmp_status vmp_start_perf_map() { return AtBoundary(StartPerfMap); }

void vmp_stop_perf_map() { StopPerfMap(); }

vmp_status vmp_register_eh_frame(const void* eh_frame) {
  return AtBoundary([eh_frame] { return RegisterEhFrame(eh_frame); });
}

void vmp_deregister_eh_frame(const void* eh_frame) { DeregisterEhFrame(eh_frame); }
