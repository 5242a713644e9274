#pragma once

#include <map>

#include "vm_profiler/os/system_windows.h"
#include "vm_profiler/target/target.h"

namespace vmp::internal {

// Another process on this machine. It need not cooperate, and all that is read from it is
// untrusted. It knows only the images that it last listed. One thread at a time.
class OtherProcess final : public Target {
 public:
  // The error names the cause, and what to do.
  static Result<std::unique_ptr<OtherProcess>> Open(ProcessId id);

  HANDLE handle() const { return handle_.get(); }

  // Reads the loader's list again. It keeps the last one if that is being built or changed.
  void ReadImages();
  bool has_images() const { return !images_.empty(); }

  // Whether the last list has the image that is now at the address, or none is there. The answers
  // are remembered until the next call of NoteTimePassed.
  bool IsListedAt(Address address);
  void NoteTimePassed() { checked_.clear(); }

  ProcessId id() const override { return id_; }
  std::string ProgramName() const override { return program_; }
  std::vector<ThreadId> ListThreads() const override;
  ListingScope listing_scope() const override { return {.own_id = id_}; }
  void ForEachMapping(const std::function<bool(const MappedRange&)>& visit) const override;
  bool Read(Address from, std::span<uint8_t> to) const override;
  LoaderCounts CountLoads() override { return counts_; }
  ImageList ListImages() override;
  void FindFile(LoadedImage& image) override;
  std::vector<uint8_t> CopyFromImage(const LoadedImage& image, AddressRange range) override;

 private:
  // The start of an image's first page, which has its headers, and so tells it from another.
  using Fingerprint = std::array<uint8_t, 512>;
  struct Listed {
    LoadedImage image;
    std::optional<Fingerprint> fingerprint;
  };

  OtherProcess(ProcessId id, Handle handle);
  bool IsStillLoaded(const Listed& listed) const;

  const ProcessId id_;
  const Handle handle_;
  const std::string program_;
  LoaderCounts counts_;
  std::map<Address, Listed> images_;  // By base.
  std::vector<AddressRange> checked_;
};

}  // namespace vmp::internal
