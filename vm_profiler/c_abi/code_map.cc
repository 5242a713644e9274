#include "vm_profiler/c_abi/boundary.h"
#include "vm_profiler/c_abi/rules.h"
#include "vm_profiler/session/this_process.h"

struct vmp_name_keeper {  // NOLINT(readability-identifier-naming)
  vmp::CodeMap::NameKeeper names;
};

using namespace vmp;
using namespace vmp::internal;

namespace {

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

vmp_code_map* vmp_code_map_new() {
  return NewHandle([] { return new vmp_code_map; });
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
    for (const auto& [source, position] : description->frames) {
      const vmp_function function{source.name.c_str(), source.file.c_str(), source.line};
      Required(visit, "visit")(context, &function, position.line, TierForC(description->tier));
    }
    return {};
  });
}

vmp_status vmp_rule_at_address(vmp_code_map* map, uintptr_t address, vmp_rule* rule) {
  return AtBoundary(
      [&] { return WriteRule(CodeMap::Reader(MapOf(map)).RuleAt(Address(address)), rule); });
}

vmp_name_keeper* vmp_name_keeper_new(vmp_code_map* map) {
  return NewHandle([map] { return new vmp_name_keeper{CodeMap::NameKeeper(MapOf(map))}; });
}

void vmp_name_keeper_begin_pass(vmp_name_keeper* keeper) { keeper->names.BeginPass(); }

void vmp_name_keeper_end_pass(vmp_name_keeper* keeper) { keeper->names.EndPass(); }

void vmp_name_keeper_free(vmp_name_keeper* keeper) { delete keeper; }

vmp_pin* vmp_pin_code(vmp_code_map* map) {
  return reinterpret_cast<vmp_pin*>(CodeMapAccess::Of(MapOf(map)).epochs().Pin());
}

void vmp_unpin_code(vmp_code_map* map, vmp_pin* pin) {
  CodeMapAccess::Of(MapOf(map)).epochs().Unpin(reinterpret_cast<Epochs::Slot*>(pin));
}
