#pragma once

#include <map>

#include "vm_profiler/target/mapped_files.h"

namespace vmp::internal {

// One program in another process on this machine. It need not cooperate, and all that is read from
// it is untrusted.
//
// A sample may be walked after its process has moved on or ended. So this knows only the mappings
// that it was told of, or last read, and describes images from their files. Only a library whose
// file is gone needs the process's memory. Calls that change it must not overlap any other.
class RemoteTarget final : public Target {
 public:
  RemoteTarget(ProcessId id, MappedFiles& files);

  // For the child of a fork.
  void InheritMappings(const RemoteTarget& parent);
  // Adds a mapping, in place of whatever it overlaps.
  void AddMapping(CodeMapping mapping);
  // Takes the mappings that the process has now, unless it has ended.
  void ReadMappings();
  void set_listing_scope(ListingScope scope) { listing_scope_ = std::move(scope); }

  ProcessId id() const override { return id_; }
  std::string ProgramName() const override;
  std::vector<ThreadId> ListThreads() const override;
  ListingScope listing_scope() const override { return listing_scope_; }
  void ForEachMapping(const std::function<bool(const MappedRange&)>& visit) const override;
  bool Read(Address from, std::span<uint8_t> to) const override;

  // The loader's counts cannot be had from outside. These count the differences between one list of
  // images and the next.
  LoaderCounts CountLoads() override { return UpToDateList().counts; }
  ImageList ListImages() override { return UpToDateList(); }
  void FindFile(LoadedImage& /*image*/) override {}  // Each is opened as it is mapped.
  std::vector<uint8_t> CopyFromImage(const LoadedImage& image, AddressRange range) override;
  std::shared_ptr<const Image>* FirstImageOf(const HeldFile& file) override {
    return files_.FirstImageOf(file);
  }

  // A process is read through one of its threads, and its first may have exited.
  void set_live_thread(ThreadId thread) { live_thread_ = ProcessId{Raw(thread)}; }

 private:
  struct KnownMapping : CodeMapping {
    bool Continues(const CodeMapping& other) const;

    std::shared_ptr<const HeldFile> file;  // Null if it is gone, or is not ELF.
    bool is_described = false;
    std::optional<LoadedImage> image;
  };

  const ImageList& UpToDateList();
  std::optional<LoadedImage> Describe(const KnownMapping& mapping) const;
  Address FindHeaderInMemory(const CodeMapping& mapping) const;

  const ProcessId id_;
  ProcessId live_thread_;
  MappedFiles& files_;
  ListingScope listing_scope_;
  std::map<Address, KnownMapping> mappings_;  // Of files, by start. They do not overlap.
  ImageList list_;
  bool is_list_stale_ = false;
};

}  // namespace vmp::internal
