#pragma once

#include "vm_profiler/target/target.h"

namespace vmp::internal {

// This process, or after a fork the child. It learns of images from the dynamic loader, in every
// link namespace, and so needs no file or system call that a sandbox might deny.
class LocalTarget final : public Target {
 public:
  ProcessId id() const override;
  std::string ProgramName() const override;
  std::vector<ThreadId> ListThreads() const override;
  ListingScope listing_scope() const override { return ListingScope::OfThisProcess(); }
  void ForEachMapping(const std::function<bool(const MappedRange&)>& visit) const override;
  bool Read(Address from, std::span<uint8_t> to) const override;

  LoaderCounts CountLoads() override;
  ImageList ListImages() override;
  void FindFile(LoadedImage& image) override;
  std::vector<uint8_t> CopyFromImage(const LoadedImage& image, AddressRange range) override;
  std::optional<RegisteredRule> FindRegisteredRule(Address address) const override;
  // The vDSO has no file, but all of its file is in memory. Hold no lock.
  std::shared_ptr<const HeldFile> CopyVdso();

  // Whether the loader has an image at the address, even one that was loaded a moment ago. This is
  // async-signal-safe, and gives no answer before glibc 2.35.
  static std::optional<bool> IsInLoadedImage(Address address);
};

}  // namespace vmp::internal
