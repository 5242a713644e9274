// A walk asks about pages, and reads words, ahead of the frame that it has reached.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include "codemap/internal/registry.h"
#include "vm_profiler/os/readable.h"
#include "vm_profiler/walk.h"

namespace vmp::internal {
namespace {

constexpr size_t kPage = kSmallestPageSize;
constexpr size_t kPageCount = 6;

class LookAhead : public testing::Test {
 protected:
  ~LookAhead() override { munmap(pages.As<void>(), kPageCount * kPage); }

  void Protect(size_t page, int protection) const {
    ASSERT_EQ(mprotect((pages + page * kPage).As<void>(), kPage, protection), 0);
  }

  const Address pages = Address::Of(
      mmap(nullptr, kPageCount* kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
};

TEST_F(LookAhead, TheReadablePartEndsAtAnyGuardPage) {
  for (size_t guard = 0; guard < kPageCount; ++guard) {
    Protect(guard, PROT_NONE);
    for (const size_t start : {size_t{0}, size_t{1}, kPage - 1, kPage, 2 * kPage + 8}) {
      for (const size_t size : {size_t{1}, kPage, kPage + 1, 2 * kPage, 3 * kPage + 1}) {
        const size_t to_guard = guard * kPage - std::min(start, guard * kPage);
        const size_t expected = start / kPage > guard ? size : std::min(size, to_guard);
        EXPECT_EQ(ReadableSize({pages + start, size}), expected) << guard << ' ' << start;
      }
    }
    Protect(guard, PROT_READ | PROT_WRITE);
  }
}

// A large cache makes the walk prefetch its entries, by the words of the stack.
TEST_F(LookAhead, AWalkThatPrefetchesStopsAtAGuardPage) {
  constexpr size_t kFrameSize = 32;
  constexpr AddressRange kCode{Address(0x100000), 0x10000};
  const UnwindRule rule{Cfa::At(cpu::kStackPointer, kFrameSize), Location::AtCfa(-kWordSize)};
  CodeMap map;
  map.Add({kCode, {"f"}, Tier::kJit, UnwindTableBuilder().Add({}, rule).Build().value()}).value();
  const CodeMap::Reader reader(map);
  for (size_t offset = 0; offset < kCode.size; ++offset) {
    CodeFacts facts;
    CodeMapAccess::Of(map).FindFacts(kCode.start + offset, facts);
  }
  ASSERT_TRUE(CodeMapAccess::Of(map).cache().is_large());

  std::fill_n(pages.As<Address>(), kPageCount * kPage / kWordSize, kCode.start + 4);
  ThreadStacks stacks;
  stacks.own.bounds = {pages, kPageCount * kPage};
  Context context;
  context.registers.set_pc(kCode.start);
  context.registers.Set(cpu::kStackPointer, pages);
  std::vector<Frame> frames(kDefaultMaxDepth);
  for (size_t guard = 1; guard < kPageCount; ++guard) {
    Protect(guard, PROT_NONE);
    const WalkResult walk = Walk(reader, context, stacks, frames);
    EXPECT_EQ(walk.end, WalkEnd::kBadRule);
    EXPECT_EQ(walk.frame_count, guard * kPage / kFrameSize + 1);
    Protect(guard, PROT_READ | PROT_WRITE);
  }
}

}  // namespace
}  // namespace vmp::internal
