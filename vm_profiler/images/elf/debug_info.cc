#include "vm_profiler/images/elf/debug_info.h"

#include <dwarf.h>

#include <filesystem>

#include "vm_profiler/images/elf/display_name.h"

namespace vmp::internal {
namespace {

__attribute__((noreturn)) void ThrowBadAlloc() { throw std::bad_alloc(); }

void ForEachChild(Dwarf_Die parent, const auto& visit) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child))
    visit(child);
}

const char* Text(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&entry, name, &attribute));
}

uint32_t Number(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr_integrate(&entry, name, &attribute), &value);
  return static_cast<uint32_t>(value);
}

// Returns the file that declares `entry`. This avoids libdw's dwarf_decl_file, which treats file
// number 0 as "no file" although it is valid in DWARF 5.
std::string DeclaringFile(Dwarf_Die& entry) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  Dwarf_Die unit;
  Dwarf_Files* files = nullptr;
  if (dwarf_formudata(dwarf_attr_integrate(&entry, DW_AT_decl_file, &attribute), &number) != 0 ||
      dwarf_cu_die(attribute.cu, &unit, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr) ==
          nullptr ||
      dwarf_getsrcfiles(&unit, &files, nullptr) != 0) {
    return "";
  }
  const char* path = dwarf_filesrc(files, number, nullptr, nullptr);
  return path != nullptr ? std::filesystem::path(path).lexically_normal().string() : "";
}

SourceFunction FunctionOf(Dwarf_Die& entry) {
  const char* name = Text(entry, DW_AT_linkage_name);
  if (name == nullptr || !IsMangled(name)) name = Text(entry, DW_AT_name);
  return {DisplayName(name != nullptr ? name : ""), DeclaringFile(entry),
          Number(entry, DW_AT_decl_line)};
}

void AddInlinedCalls(Dwarf_Die scope, uint64_t address, std::vector<SourceFrame>& frames) {
  bool found = false;
  ForEachChild(scope, [&](Dwarf_Die child) {
    const int tag = dwarf_tag(&child);
    if (found || tag == DW_TAG_subprogram || dwarf_haspc(&child, address) != 1) return;
    found = true;
    if (tag == DW_TAG_inlined_subroutine) {
      frames.back().position = {Number(child, DW_AT_call_line), Number(child, DW_AT_call_column)};
      frames.push_back({FunctionOf(child)});
    }
    AddInlinedCalls(child, address, frames);
  });
}

}  // namespace

void DebugInfo::EntryIndex::Add(Dwarf_Die entry) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0;) {
    // Skip ranges at address zero, which is where the linker puts those of code that it discarded.
    if (start != 0 && start < end) end_and_entry_by_start_.try_emplace(start, end, entry);
  }
}

std::optional<Dwarf_Die> DebugInfo::EntryIndex::Find(uint64_t address) const {
  const auto after = end_and_entry_by_start_.upper_bound(address);
  if (after == end_and_entry_by_start_.begin()) return std::nullopt;
  const auto& [end, entry] = std::prev(after)->second;
  return address < end ? std::optional(entry) : std::nullopt;
}

DebugInfo::DebugInfo(Dwarf* dwarf) {
  // By default, libdw ends the process.
  dwarf_new_oom_handler(dwarf, ThrowBadAlloc);
  Dwarf_Die unit;
  for (Dwarf_CU* cursor = nullptr;
       dwarf_get_units(dwarf, cursor, &cursor, nullptr, nullptr, &unit, nullptr) == 0;) {
    has_units_ = true;
    units_.Add(unit);
  }
}

// This recurses because functions can be nested in namespaces, classes and other functions.
void DebugInfo::AddFunctionsUnder(Dwarf_Die parent, EntryIndex& index) {
  ForEachChild(parent, [&index](Dwarf_Die child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) index.Add(child);
    if (tag != DW_TAG_inlined_subroutine) AddFunctionsUnder(child, index);
  });
}

// With split DWARF, the program has only a skeleton of each unit, with its addresses and lines.
Dwarf_Die DebugInfo::UnitWithFunctions(Dwarf_Die unit) {
  uint8_t type = 0;
  Dwarf_Die split{};
  dwarf_cu_info(unit.cu, nullptr, &type, nullptr, &split, nullptr, nullptr, nullptr);
  if (type != DW_UT_skeleton) return unit;
  if (split.addr != nullptr) {
    dwarf_new_oom_handler(dwarf_cu_getdwarf(split.cu), ThrowBadAlloc);
    return split;
  }
  for (const unsigned attribute : {DW_AT_dwo_name, DW_AT_GNU_dwo_name}) {
    const char* name = Text(unit, attribute);
    if (name != nullptr && missing_split_file_.empty()) missing_split_file_ = name;
  }
  return unit;
}

std::vector<SourceFrame> DebugInfo::Describe(uint64_t address) {
  std::optional<Dwarf_Die> unit = units_.Find(address);
  if (!unit) return {};
  const auto [functions, is_new] = functions_by_unit_.try_emplace(unit->addr);
  if (is_new) AddFunctionsUnder(UnitWithFunctions(*unit), functions->second);
  std::optional<Dwarf_Die> function = functions->second.Find(address);
  if (!function) return {};

  std::vector<SourceFrame> frames = {{FunctionOf(*function)}};
  AddInlinedCalls(*function, address, frames);
  if (Dwarf_Line* row = dwarf_getsrc_die(&*unit, address)) {
    int line = 0;
    int column = 0;
    dwarf_lineno(row, &line);
    dwarf_linecol(row, &column);
    // A frame has only one file. A line from another, as after an #include within the function,
    // would be shown against the wrong file, so it is left out.
    const char* file = dwarf_linesrc(row, nullptr, nullptr);
    SourceFrame& leaf = frames.back();
    const std::string path =
        file != nullptr ? std::filesystem::path(file).lexically_normal().string() : "";
    if (leaf.function.file.empty()) leaf.function.file = path;
    if (std::filesystem::path(leaf.function.file).filename() ==
        std::filesystem::path(path).filename()) {
      leaf.position = {static_cast<uint32_t>(line), static_cast<uint32_t>(column)};
    }
  }
  return frames;
}

}  // namespace vmp::internal
