// Part of the LLVM adapter's implementation: registers what JITLink, the newer linker, loads.
#pragma once

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/JITLink/JITLink.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "vm_profiler/adapters/llvm/object_regions.h"
#include "vm_profiler/adapters/llvm/owned_regions.h"
#include "vm_profiler/adapters/llvm/stub_region.h"

namespace vmp::internal::orc {

// JITLink works on a graph that it makes from the object file, and drops the debug information from
// it. So the plugin takes only addresses from the graph, and the rest from the object file.
class JitLinkPlugin final : public llvm::orc::ObjectLinkingLayer::Plugin {
 public:
  using Responsibility = llvm::orc::MaterializationResponsibility;
  using Graph = llvm::jitlink::LinkGraph;
  using Key = llvm::orc::ResourceKey;

  void notifyMaterializing(Responsibility& link, Graph& /*graph*/,
                           llvm::jitlink::JITLinkContext& /*context*/,
                           llvm::MemoryBufferRef object) override {
    PendingFor(link).object = object;
  }

  void modifyPassConfig(Responsibility& link, Graph& /*graph*/,
                        llvm::jitlink::PassConfiguration& passes) override {
    passes.PostAllocationPasses.emplace_back([this, &link](Graph& graph) {
      NoteAddresses(graph, PendingFor(link));
      return llvm::Error::success();
    });
  }

  // The code is in place by now, and no lookup of it has returned yet.
  llvm::Error notifyEmitted(Responsibility& link) override {
    Pending pending = TakePending(link);
    std::vector<Region> functions = FunctionsOf(pending);
    return link.withResourceKeyDo([&](Key key) {
      regions_.Add(key, std::move(functions));
      regions_.Add(key, std::move(pending.stubs));
    });
  }

  llvm::Error notifyFailed(Responsibility& link) override {
    TakePending(link);
    return llvm::Error::success();
  }

#if LLVM_VERSION_MAJOR >= 16
  llvm::Error notifyRemovingResources(llvm::orc::JITDylib& /*library*/, Key key) override {
    return Remove(key);
  }
  void notifyTransferringResources(llvm::orc::JITDylib& /*library*/, Key to, Key from) override {
    regions_.Transfer(from, to);
  }
#else
  llvm::Error notifyRemovingResources(Key key) override { return Remove(key); }
  void notifyTransferringResources(Key to, Key from) override { regions_.Transfer(from, to); }
#endif

 private:
  // What is known of a link that is under way.
  struct Pending {
    // The link owns these bytes. There are none if the VM built the graph itself.
    llvm::MemoryBufferRef object;
    llvm::StringMap<Address> symbols;
    std::vector<Region> stubs;
  };

  static llvm::StringRef NameOf(const llvm::jitlink::Symbol& symbol) {
#if LLVM_VERSION_MAJOR >= 20
    return *symbol.getName();
#else
    return symbol.getName();
#endif
  }

  // A stub refers to an entry of the global offset table, and that refers to the function.
  static std::string NameOfStub(const llvm::jitlink::Block& stub) {
    for (const llvm::jitlink::Edge& to_entry : stub.edges()) {
      if (!to_entry.getTarget().isDefined()) continue;
      for (const llvm::jitlink::Edge& to_function : to_entry.getTarget().getBlock().edges()) {
        if (to_function.getTarget().hasName())
          return llvm::demangle(NameOf(to_function.getTarget()).str()) + "@plt";
      }
    }
    return "(JITLink stub)";
  }

  static void NoteAddresses(Graph& graph, Pending& pending) {
    for (const llvm::jitlink::Symbol* symbol : graph.defined_symbols()) {
      if (symbol->hasName() && symbol->isCallable())
        pending.symbols[NameOf(*symbol)] = Address(symbol->getAddress().getValue());
    }
    // The linker adds these for calls that leave the object.
    if (llvm::jitlink::Section* stubs = graph.findSectionByName("$__STUBS")) {
      for (const llvm::jitlink::Block* stub : stubs->blocks()) {
        pending.stubs.push_back(StubRegion(
            {Address(stub->getAddress().getValue()), stub->getSize()}, NameOfStub(*stub)));
      }
    }
  }

  // JITLink keeps a section of an ELF file in one piece, so any of its functions shows where it is.
  static std::vector<Region> FunctionsOf(const Pending& pending) {
    const auto object =
        llvm::expectedToOptional(llvm::object::ObjectFile::createObjectFile(pending.object));
    if (!object) return {};
    SectionAddresses addresses;
    for (const FunctionSymbol& function : FunctionSymbols(**object)) {
      if (const auto placed = pending.symbols.find(function.name); placed != pending.symbols.end())
        addresses.by_index[function.section] = Address(placed->second.value() - function.offset);
    }
    return RegionsOf(**object, addresses);
  }

  // The steps of one link never overlap, so only the map needs the lock.
  Pending& PendingFor(const Responsibility& link) {
    const std::lock_guard lock(mutex_);
    return pending_[&link];
  }

  Pending TakePending(const Responsibility& link) {
    const std::lock_guard lock(mutex_);
    auto node = pending_.extract(&link);
    return node.empty() ? Pending() : std::move(node.mapped());
  }

  llvm::Error Remove(Key key) {
    regions_.Remove(key);
    return llvm::Error::success();
  }

  std::mutex mutex_;
  std::map<const Responsibility*, Pending> pending_;
  OwnedRegions<Key> regions_;
};

}  // namespace vmp::internal::orc
