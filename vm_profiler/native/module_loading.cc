#include "vm_profiler/native/module_loading.h"

#include <algorithm>

#include "codemap/eh_frame/import.h"
#include "codemap/layouts.h"
#include "vm_profiler/native/elf_sections.h"
#include "vm_profiler/platform/bare_vdso.h"
#include "vm_profiler/platform/linker_stubs.h"

namespace vmp::internal {
namespace {

std::span<const uint8_t> BuildIdOf(std::span<const uint8_t> file) {
  for (const ElfSection& section : ReadElfSections(file)) {
    if (!section.is_note) continue;
    if (const auto id = FindBuildId(section.contents, section.alignment); !id.empty()) return id;
  }
  return {};
}

// For an image that has no file.
Mapping CopyOf(const LoadedImage& image) {
  Result<Mapping> copy = Mapping::Anonymous(image.first_segment.size());
  if (!copy.ok()) return {};
  std::ranges::copy(image.first_segment, copy->bytes().begin());
  return std::move(copy).value();
}

}  // namespace

Mapping OpenModuleFile(const std::string& path, std::span<const uint8_t> build_id) {
  Mapping file;
  // Every process has the same vDSO.
  ForEachLoadedImage([&](const LoadedImage& image) {
    if (image.path == path && image.path_to_open.empty()) file = CopyOf(image);
  });
  if (Result<Mapping> opened = Mapping::OfFile(path); opened.ok()) file = std::move(opened).value();
  return std::ranges::equal(BuildIdOf(file.bytes()), build_id) ? std::move(file) : Mapping();
}

ModuleLoader::ModuleLoader(const LoadedImage& image)
    : module_{std::string(image.path),
              image.bias,
              image.code,
              {image.build_id.begin(), image.build_id.end()}},
      path_to_open_(image.path_to_open),
      eh_frame_(image.eh_frame.begin(), image.eh_frame.end()),
      eh_frame_address_(Address::Of(image.eh_frame.data())),
      loader_entry_(image.loader_entry) {
  if (path_to_open_.empty()) module_.file = CopyOf(image);
}

ModuleLoader::Loaded ModuleLoader::Finish() && {
  if (!path_to_open_.empty()) {
    Result<Mapping> file = Mapping::OfFile(path_to_open_);
    if (file.ok() && IsTheLoadedBuild(file->bytes())) module_.file = std::move(file).value();
  }
  UnwindTable rules = ImportRules();
  return {std::make_shared<const Module>(std::move(module_)), std::move(rules)};
}

// With no build id, equal unwind data shows that the functions are in the same places.
bool ModuleLoader::IsTheLoadedBuild(std::span<const uint8_t> file) const {
  if (!std::ranges::equal(BuildIdOf(file), module_.build_id)) return false;
  if (!module_.build_id.empty()) return true;
  const std::vector<ElfSection> sections = ReadElfSections(file);
  const auto on_disk = std::ranges::find(sections, ".eh_frame", &ElfSection::name);
  if (on_disk == sections.end()) return eh_frame_.empty();
  const size_t common = std::min(eh_frame_.size(), on_disk->contents.size());
  return std::ranges::equal(std::span(eh_frame_).first(common), on_disk->contents.first(common));
}

UnwindTable ModuleLoader::ImportRules() const {
  std::span<const uint8_t> eh_frame = eh_frame_;
  Address eh_frame_address = eh_frame_address_;
  std::vector<PlacedRules> stubs;
  if (loader_entry_.size > 0)
    stubs.push_back(
        {loader_entry_, UnwindTableBuilder().Add({}, layouts::Outermost()).Build().value()});
  for (const ElfSection& section : ReadElfSections(module_.file.bytes())) {
    const AddressRange range{module_.bias + section.file_address, section.contents.size()};
    // A program linked without .eh_frame_hdr does not say where its unwind data was loaded.
    if (eh_frame.empty() && section.name == ".eh_frame") {
      eh_frame = section.contents;
      eh_frame_address = range.start;
    }
    if (!HoldsLinkerStubs(section.name)) continue;
    UnwindTable rules = RulesForLinkerStubs(section.name, section.contents);
    if (rules.row_count() > 0) stubs.push_back({range, std::move(rules)});
  }
  if (path_to_open_.empty() && eh_frame.empty()) {
    if (const auto inferred = RulesForBareVdso(module_.file.bytes(), module_.bias))
      stubs.push_back(*inferred);
  }
  Result<ImportedRules> imported = ImportEhFrame(eh_frame, eh_frame_address, module_.code, stubs);
  return imported.ok() ? imported->rules : UnwindTable();
}

}  // namespace vmp::internal
