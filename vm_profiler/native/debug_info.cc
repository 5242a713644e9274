#include "vm_profiler/native/debug_info.h"

#include <cxxabi.h>
#include <dwarf.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>

namespace vmp::internal {
namespace {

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

// Not dwarf_decl_file, which takes DWARF 5's file number 0 for "none".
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
  if (name == nullptr || !std::string_view(name).starts_with("_Z")) name = Text(entry, DW_AT_name);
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

std::string DisplayName(std::string_view symbol) {
  std::string name(symbol.substr(0, symbol.find('@')));
  if (!name.starts_with("_Z")) {
    for (const char* suffix : {".cold", ".constprop.", ".isra.", ".part.", ".lto_priv."}) {
      name.resize(std::min(name.size(), name.find(suffix)));
    }
    return name;
  }
  const std::string mangled = name.substr(0, name.find('.'));
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), &std::free);
  return demangled ? demangled.get() : name;
}

void DebugInfo::EntryIndex::Add(Dwarf_Die entry) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0;) {
    // The linker moves the ranges of code that it dropped to zero.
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
  Dwarf_Die unit;
  for (Dwarf_CU* cursor = nullptr;
       dwarf_get_units(dwarf, cursor, &cursor, nullptr, nullptr, &unit, nullptr) == 0;) {
    units_.Add(unit);
  }
}

// Functions lie within namespaces, classes and other functions.
void DebugInfo::AddFunctionsUnder(Dwarf_Die parent, EntryIndex& index) {
  ForEachChild(parent, [&index](Dwarf_Die child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) index.Add(child);
    if (tag != DW_TAG_inlined_subroutine) AddFunctionsUnder(child, index);
  });
}

std::vector<SourceFrame> DebugInfo::Describe(uint64_t address) {
  std::optional<Dwarf_Die> unit = units_.Find(address);
  if (!unit) return {};
  const auto [functions, is_new] = functions_by_unit_.try_emplace(unit->addr);
  if (is_new) AddFunctionsUnder(*unit, functions->second);
  std::optional<Dwarf_Die> function = functions->second.Find(address);
  if (!function) return {};

  std::vector<SourceFrame> frames = {{FunctionOf(*function)}};
  AddInlinedCalls(*function, address, frames);
  if (Dwarf_Line* row = dwarf_getsrc_die(&*unit, address)) {
    int line = 0;
    int column = 0;
    dwarf_lineno(row, &line);
    dwarf_linecol(row, &column);
    // A line in some other file, as from an #include within the function, would mislead.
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
