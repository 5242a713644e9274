// Part of the LLVM adapter's implementation: registers the stubs, the trampolines and the resolver
// of an LLLazyJIT. LLVM writes those straight into memory, so no linker sees them.
#pragma once

#include <llvm/Demangle/Demangle.h>
#include <llvm/ExecutionEngine/Orc/CompileOnDemandLayer.h>
#include <llvm/ExecutionEngine/Orc/IndirectionUtils.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "vm_profiler/adapters/llvm/owned_regions.h"
#include "vm_profiler/adapters/llvm/resolver_x86_64.h"
#include "vm_profiler/adapters/llvm/stub_region.h"

namespace vmp::internal::orc {

// Passes every call on to the JIT's own manager, and registers the stubs that it creates. LLVM
// frees stubs only together with the JIT, and so the regions last as long as the manager does.
class RegisteringStubsManager final : public llvm::orc::IndirectStubsManager {
 public:
  // LLVM 17 changed both of these types.
  using Target = StubInitsMap::mapped_type::first_type;
  using Symbol = decltype(std::declval<IndirectStubsManager>().findPointer({}));

  explicit RegisteringStubsManager(std::unique_ptr<IndirectStubsManager> manager)
      : manager_(std::move(manager)) {}

  llvm::Error createStub(llvm::StringRef name, Target target, llvm::JITSymbolFlags flags) override {
    if (llvm::Error error = manager_->createStub(name, target, flags)) return error;
    Register(name, AddressOf(target));
    return llvm::Error::success();
  }

  llvm::Error createStubs(const StubInitsMap& stubs) override {
    if (llvm::Error error = manager_->createStubs(stubs)) return error;
    for (const auto& stub : stubs) Register(stub.getKey(), AddressOf(stub.getValue().first));
    return llvm::Error::success();
  }

  Symbol findStub(llvm::StringRef name, bool exported_only) override {
    return manager_->findStub(name, exported_only);
  }
  Symbol findPointer(llvm::StringRef name) override { return manager_->findPointer(name); }
  llvm::Error updatePointer(llvm::StringRef name, Target target) override {
    return manager_->updatePointer(name, target);
  }

 private:
  static constexpr size_t kStubSize = llvm::orc::OrcX86_64_SysV::StubSize;
  static_assert(kStubSize == llvm::orc::OrcAArch64::StubSize);

  static Address AddressOf(uint64_t address) { return Address(address); }
  static Address AddressOf(llvm::orc::ExecutorAddr address) { return Address(address.getValue()); }

  void Register(llvm::StringRef symbol, Address trampoline) {
    const std::string name = llvm::demangle(symbol.str());
    const Address stub = AddressOf(findStub(symbol, /*exported_only=*/false).getAddress());
    std::vector<Region> regions = {StubRegion({stub, kStubSize}, "lazy stub for " + name)};
    if (const std::optional<Address> resolver = ResolverCalledBy(trampoline)) {
      regions.push_back(StubRegion({trampoline, kTrampolineSize}, "compile " + name));
      // All trampolines share one resolver. If another library of the JIT has registered it, the
      // new region replaces that one.
      std::call_once(registered_resolver_, [&] {
        if (std::optional<Region> region = ResolverRegion(*resolver))
          regions.push_back(std::move(*region));
      });
    }
    regions_.Add(this, std::move(regions));
  }

  std::unique_ptr<IndirectStubsManager> manager_;
  std::once_flag registered_resolver_;
  OwnedRegions<const IndirectStubsManager*> regions_;
};

using StubsManagerBuilder = llvm::orc::CompileOnDemandLayer::IndirectStubsManagerBuilder;

// LLVM tells nobody about a new stub, and a JIT that is already built keeps the function that makes
// its stub managers in a private member. An explicit instantiation may name a private member, which
// is the one way that the language offers to reach it. If LLVM renames the member, this fails to
// compile. A program may have only one such instantiation, so each file gets a tag of its own.
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

struct ThisFile {};
StubsManagerBuilder& BuilderOf(llvm::orc::CompileOnDemandLayer& layer, ThisFile);

template <StubsManagerBuilder llvm::orc::CompileOnDemandLayer::* kMember>
struct BuilderAccess {
  friend StubsManagerBuilder& BuilderOf(llvm::orc::CompileOnDemandLayer& layer, ThisFile) {
    return layer.*kMember;
  }
};
template struct BuilderAccess<&llvm::orc::CompileOnDemandLayer::BuildIndirectStubsManager>;

}  // namespace

inline void RegisterLazyStubsOf(llvm::orc::CompileOnDemandLayer& layer) {
  StubsManagerBuilder& builder = BuilderOf(layer, ThisFile());
  builder = [original = std::move(builder)] {
    return std::make_unique<RegisteringStubsManager>(original());
  };
}

}  // namespace vmp::internal::orc
