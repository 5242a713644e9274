#include "tests/support/compiled_functions.h"

#include "codemap/eh_frame/function.h"
#include "codemap/eh_frame/indexed_eh_frame.h"
#include "vm_profiler/target/local_target.h"

namespace vmp::test {
namespace {

internal::PlacedBytes InPlace(AddressRange range) {
  return {{range.start.As<const uint8_t>(), range.size}, range.start};
}

internal::PlacedBytes EhFrameOf(const internal::LoadedImage& image) {
  using internal::IndexedEhFrame;
  const internal::PlacedBytes index = InPlace(image.unwind_index);
  const Address start = IndexedEhFrame::SectionAddress(index).value_or(Address());
  for (const AddressRange segment : image.readable_segments) {
    if (!segment.Contains(start)) continue;
    if (const auto functions = IndexedEhFrame::Open(index, InPlace({start, segment.end() - start})))
      return functions->TrimmedSection();
  }
  return {};
}

}  // namespace

std::vector<CompiledFunction> FunctionsOf(std::string_view name) {
  std::vector<CompiledFunction> functions;
  for (const internal::LoadedImage& image : internal::LocalTarget().ListImages().images) {
    if (image.path.find(name) == std::string_view::npos) continue;
    const auto [eh_frame, address] = EhFrameOf(image);
    for (const internal::Fde& fde : internal::ReadFdes(eh_frame, address).fdes) {
      if (fde.code.size == 0) continue;
      functions.push_back({{fde.code.start.As<const uint8_t>(), fde.code.size},
                           fde.code.start - image.bias,
                           internal::ImportFunction(fde).value()});
    }
  }
  return functions;
}

}  // namespace vmp::test
