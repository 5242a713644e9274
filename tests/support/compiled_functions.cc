#include "tests/support/compiled_functions.h"

#include "codemap/eh_frame/function.h"
#include "vm_profiler/platform/loader.h"

namespace vmp::test {

std::vector<CompiledFunction> FunctionsOf(std::string_view name) {
  std::vector<CompiledFunction> functions;
  internal::ForEachLoadedImage([&](const internal::LoadedImage& image) {
    if (image.path.find(name) == std::string_view::npos) return;
    for (const internal::Fde& fde :
         internal::ReadFdes(image.eh_frame, Address::Of(image.eh_frame.data())).fdes) {
      if (fde.code.size == 0) continue;
      functions.push_back({{fde.code.start.As<const uint8_t>(), fde.code.size},
                           fde.code.start - image.bias,
                           internal::ImportFunction(fde).value()});
    }
  });
  return functions;
}

}  // namespace vmp::test
