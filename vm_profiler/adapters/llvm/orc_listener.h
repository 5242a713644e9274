// Keeps the process's code map in step with an LLJIT:
//
//   vmp::ProfileLlvmJit(*jit).OrAbort();  // Before any module is compiled.
//
// The adapter is header-only, so that it is compiled against your own version of LLVM.
#pragma once

#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/ExecutionEngine/JITEventListener.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/RTDyldObjectLinkingLayer.h>
#include <llvm/Object/SymbolSize.h>

#include <map>
#include <mutex>

#include "codemap/infer/infer.h"
#include "codemap/layouts.h"
#include "vm_profiler/profiler.h"

namespace vmp {
namespace internal {

// Registers the functions of each object that the JIT loads. Their rules are inferred, because
// LLVM's own unwind data is wrong around tailcc calls and missing for nounwind functions. LLVM may
// call the listener from any thread.
class OrcListener final : public llvm::JITEventListener {
 public:
  void notifyObjectLoaded(ObjectKey key, const llvm::object::ObjectFile& object,
                          const llvm::RuntimeDyld::LoadedObjectInfo& loaded) override {
    const auto placed = loaded.getObjectForDebug(object);
    if (placed.getBinary() == nullptr) return;
    const auto dwarf = llvm::DWARFContext::create(*placed.getBinary());
    for (auto& [section, functions] : FunctionsBySection(*placed.getBinary())) {
      InferTogether(functions);
      for (auto& [start, region] : functions) {
        AddLines(*dwarf, section, region);
        const Result<RegionId> id = ProcessCodeMap().Add(std::move(region));
        const std::lock_guard lock(mutex_);
        if (id.ok()) regions_.emplace(key, id.value());
      }
    }
  }

  void notifyFreeingObject(ObjectKey key) override {
    const std::lock_guard lock(mutex_);
    const auto [first, end] = regions_.equal_range(key);
    for (auto next = first; next != end; ++next) (void)ProcessCodeMap().Remove(next->second);
    regions_.erase(first, end);
  }

 private:
  using Functions = std::map<Address, Region>;

  static std::map<uint64_t, Functions> FunctionsBySection(const llvm::object::ObjectFile& object) {
    std::map<uint64_t, Functions> sections;
    for (const auto& [symbol, size] : llvm::object::computeSymbolSizes(object)) {
      const auto type = llvm::expectedToOptional(symbol.getType());
      const auto name = llvm::expectedToOptional(symbol.getName());
      const auto start = llvm::expectedToOptional(symbol.getAddress());
      const auto section = llvm::expectedToOptional(symbol.getSection());
      if (!type || *type != llvm::object::SymbolRef::ST_Function || !name || !start || !section ||
          size == 0)
        continue;
      sections[(*section)->getIndex()][Address(*start)] = {
          {Address(*start), size}, {llvm::demangle(name->str())}, Tier::kJit};
    }
    return sections;
  }

  // Infers the rules for all of a section's functions at once. A function that only makes tail
  // calls has no return to show how many arguments it pops, so inference must also see the
  // functions that it jumps to.
  static void InferTogether(Functions& functions) {
    const Address start = functions.begin()->first;
    const size_t size = functions.rbegin()->second.range.end() - start;
    InferOptions options;
    for (const auto& [entry, region] : functions)
      options.entries.push_back({static_cast<CodeOffset>(entry - start), layouts::AtEntry()});
    const Result<InferredRules> inferred =
        InferRules({start.As<const uint8_t>(), size}, start, options);
    if (!inferred.ok()) return;
    for (auto& [entry, region] : functions)
      region.rules =
          inferred->rules.Slice(static_cast<CodeOffset>(entry - start), region.range.size);
  }

  static void AddLines(llvm::DWARFContext& dwarf, uint64_t section, Region& region) {
    using Specifier = llvm::DILineInfoSpecifier;
    const Specifier wanted(Specifier::FileLineInfoKind::AbsoluteFilePath,
                           Specifier::FunctionNameKind::ShortName);
    for (const auto& [address, place] : dwarf.getLineInfoForAddressRange(
             {region.range.start.value(), section}, region.range.size, wanted)) {
      if (!region.range.Contains(Address(address))) continue;
      if (region.function.file.empty())
        region.function = {region.function.name, place.FileName, place.StartLine};
      const auto offset = static_cast<CodeOffset>(Address(address) - region.range.start);
      if (!region.positions.empty() && region.positions.back().start == offset)
        region.positions.pop_back();
      region.positions.push_back({offset, place.FileName == region.function.file
                                              ? SourcePosition{place.Line, place.Column}
                                              : SourcePosition()});
    }
  }

  std::mutex mutex_;
  std::multimap<ObjectKey, RegionId> regions_;
};

}  // namespace internal

// Fails unless the JIT links with RuntimeDyld, as LLVM 14's does by default on x86-64 Linux.
inline Status ProfileLlvmJit(llvm::orc::LLJIT& jit) {
  auto* layer = llvm::dyn_cast<llvm::orc::RTDyldObjectLinkingLayer>(&jit.getObjLinkingLayer());
  if (layer == nullptr)
    return InvalidArgument("the JIT links with JITLink, but the listener needs RuntimeDyld");
  // Never deleted, because the listener must outlive every JIT.
  static auto* const listener = new internal::OrcListener;
  layer->registerJITEventListener(*listener);
  return {};
}

}  // namespace vmp
