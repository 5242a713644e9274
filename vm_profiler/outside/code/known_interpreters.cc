#include "vm_profiler/outside/code/known_interpreters.h"

#include "vm_profiler/adapters/cpython/cpython.h"
#include "vm_profiler/chain/compiler.h"
#include "vm_profiler/images/image.h"

namespace vmp::internal {
namespace {

class OtherProcess final : public cpython_adapter::Process {
 public:
  OtherProcess(const Target& target, std::vector<const LoadedImage*> images)
      : target_(target), images_(std::move(images)) {}

  Address Find(const char* symbol) override {
    for (const LoadedImage* image : images_) {
      if (const std::optional<Address> found = FindSymbolInMemory(*image, symbol)) return *found;
    }
    return {};
  }
  bool Read(Address from, std::span<char> to) override {
    return target_.Read(from, {reinterpret_cast<uint8_t*>(to.data()), to.size()});
  }

 private:
  const Target& target_;
  std::vector<const LoadedImage*> images_;
};

}  // namespace

void KnownInterpreters::Refresh(RemoteChains& chains,
                                const std::function<void(std::string)>& complain) {
  if (is_settled_) return;
  if (const LoaderCounts counts = target_.CountLoads(); std::exchange(seen_, counts) == counts)
    return;
  const std::vector<LoadedImage> images = target_.ListImages().images;
  const auto python = std::ranges::find_if(images, [](const LoadedImage& image) {
    return FindSectionInMemory(image, cpython_adapter::kSection).size != 0;
  });
  const auto libc = std::ranges::find_if(images, [](const LoadedImage& image) {
    const std::string_view name = FileName(image.path);
    return name.starts_with("libc.") || name.starts_with("libc-") || name.starts_with("ld-musl");
  });
  if (python == images.end() || libc == images.end()) return;

  OtherProcess process(target_, {&*python, &*libc});
  const Result<FrameChain> chain = cpython_adapter::DescribeFrames(process);
  // The loader may not have mapped all of the data yet, or the process may be gone.
  is_settled_ = chain.ok() || chain.error().code != ErrorCode::kSystem;
  chains.set_has_unread_chain(!is_settled_);
  if (!is_settled_) {
    seen_.reset();
    return;
  }
  if (!chain.ok()) {
    complain(chain.error().message);
    return;
  }
  const auto program = CompileChain(chain.value());
  program.ok() ? chains.Add(*program.value()) : complain(program.error().message);
}

}  // namespace vmp::internal
