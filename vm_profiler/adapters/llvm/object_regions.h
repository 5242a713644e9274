// Part of the LLVM adapter's implementation: describes the functions of an object file that either
// of LLVM's linkers has loaded.
#pragma once

#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/Object/SymbolSize.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "codemap/infer/infer.h"
#include "codemap/layouts.h"
#include "vm_profiler/adapters/llvm/source_positions.h"

namespace vmp::internal::orc {

// Where the linker put each section of code. LLVM's DWARF reader relocates addresses by it.
struct SectionAddresses final : llvm::LoadedObjectInfoHelper<SectionAddresses> {
  // Zero for a section that was not loaded.
  uint64_t getSectionLoadAddress(const llvm::object::SectionRef& section) const override {
    const auto found = by_index.find(section.getIndex());
    return found != by_index.end() ? found->second.value() : 0;
  }

  std::map<uint64_t, Address> by_index;
};

struct FunctionSymbol {
  llvm::StringRef name;
  uint64_t section = 0;
  uint64_t offset = 0;  // From the start of the section.
  uint64_t size = 0;
};

inline std::vector<FunctionSymbol> FunctionSymbols(const llvm::object::ObjectFile& object) {
  std::vector<FunctionSymbol> functions;
  for (const auto& [symbol, size] : llvm::object::computeSymbolSizes(object)) {
    const auto type = llvm::expectedToOptional(symbol.getType());
    const auto name = llvm::expectedToOptional(symbol.getName());
    const auto address = llvm::expectedToOptional(symbol.getAddress());
    const auto section = llvm::expectedToOptional(symbol.getSection());
    if (!type || *type != llvm::object::SymbolRef::ST_Function || !name || !address || !section ||
        *section == object.section_end() || size == 0)
      continue;
    functions.push_back({*name, (*section)->getIndex(), *address - (*section)->getAddress(), size});
  }
  return functions;
}

using RegionsByAddress = std::map<Address, Region>;

// Infers the rules for all of a section's functions at once. A function that only makes tail calls
// has no return to show how many arguments it pops, so inference must also see the functions that
// it jumps to.
inline void InferTogether(RegionsByAddress& functions) {
  const Address start = functions.begin()->first;
  const size_t size = functions.rbegin()->second.range.end() - start;
  InferOptions options;
  for (const auto& [entry, region] : functions)
    options.entries.push_back({static_cast<CodeOffset>(entry - start), layouts::AtEntry()});
  const Result<InferredRules> inferred =
      InferRules({start.As<const uint8_t>(), size}, start, options);
  if (!inferred.ok()) return;
  for (auto& [entry, region] : functions)
    region.rules = inferred->rules.Slice(static_cast<CodeOffset>(entry - start), region.range.size);
}

// Returns a region for each function, whose code must be in place and relocated. The rules are
// inferred, because LLVM's own unwind data is wrong around tailcc calls and missing for nounwind
// functions.
inline std::vector<Region> RegionsOf(const llvm::object::ObjectFile& object,
                                     const SectionAddresses& addresses) {
  std::map<uint64_t, RegionsByAddress> sections;
  for (const FunctionSymbol& symbol : FunctionSymbols(object)) {
    const auto section = addresses.by_index.find(symbol.section);
    if (section == addresses.by_index.end()) continue;
    const Address start = section->second + symbol.offset;
    sections[symbol.section][start] = {
        {start, symbol.size}, {llvm::demangle(symbol.name.str())}, Tier::kJit};
  }

  const auto dwarf = llvm::DWARFContext::create(
      object, llvm::DWARFContext::ProcessDebugRelocations::Process, &addresses);
  std::vector<Region> regions;
  for (auto& [section, functions] : sections) {
    InferTogether(functions);
    for (auto& [start, region] : functions) {
      SourcePositionReader(*dwarf, section, region).Read();
      regions.push_back(std::move(region));
    }
  }
  return regions;
}

}  // namespace vmp::internal::orc
