#include "vm_profiler/native/module_loading.h"

#include <algorithm>

#include "codemap/eh_frame/import.h"
#include "vm_profiler/native/elf_sections.h"
#include "vm_profiler/platform/linker_stubs.h"

namespace vmp::internal {

ModuleLoader::ModuleLoader(const LoadedImage& image)
    : module_{std::string(image.path),
              image.bias,
              image.code,
              {image.build_id.begin(), image.build_id.end()}},
      path_to_open_(image.path_to_open),
      eh_frame_(image.eh_frame.begin(), image.eh_frame.end()),
      eh_frame_address_(Address::Of(image.eh_frame.data())) {
  if (!path_to_open_.empty()) return;
  if (Result<Mapping> copy = Mapping::Anonymous(image.first_segment.size()); copy.ok()) {
    module_.file = std::move(copy).value();
    std::ranges::copy(image.first_segment, module_.file.bytes().begin());
  }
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
  for (const ElfSection& section : ReadElfSections(file)) {
    if (module_.build_id.empty() && section.name == ".eh_frame") {
      const size_t common = std::min(eh_frame_.size(), section.contents.size());
      return std::ranges::equal(std::span(eh_frame_).first(common), section.contents.first(common));
    }
    if (!section.is_note) continue;
    if (const auto id = FindBuildId(section.contents, section.alignment); !id.empty()) {
      return std::ranges::equal(id, module_.build_id);
    }
  }
  return module_.build_id.empty() && eh_frame_.empty();
}

UnwindTable ModuleLoader::ImportRules() const {
  std::span<const uint8_t> eh_frame = eh_frame_;
  Address eh_frame_address = eh_frame_address_;
  std::vector<PlacedRules> stubs;
  for (const ElfSection& section : ReadElfSections(module_.file.bytes())) {
    const AddressRange range{module_.bias + section.file_address, section.contents.size()};
    // A program linked without .eh_frame_hdr does not say where its unwind data was loaded.
    if (eh_frame.empty() && section.name == ".eh_frame") {
      eh_frame = section.contents;
      eh_frame_address = range.start;
    }
    UnwindTable rules = RulesForLinkerStubs(section.name, section.contents);
    if (rules.row_count() > 0) stubs.push_back({range, std::move(rules)});
  }
  Result<ImportedRules> imported = ImportEhFrame(eh_frame, eh_frame_address, module_.code, stubs);
  return imported.ok() ? imported->rules : UnwindTable();
}

}  // namespace vmp::internal
