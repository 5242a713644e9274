#include "vm_profiler/sources/signal/thread_mailboxes.h"

#include <array>
#include <thread>

namespace vmp::internal {
namespace {

constexpr ThreadId kNoThread{0};

}  // namespace

struct ThreadMailbox::Slot {
  Slot* const next;
  std::atomic<ThreadId> thread{kNoThread};
  std::atomic<int> users{0};
  SignalRecipient* recipient = nullptr;
};

struct ThreadMailbox::Table {
  std::atomic<Slot*>& BucketOf(ThreadId thread) {
    return buckets[static_cast<size_t>(thread) % buckets.size()];
  }

  std::atomic<size_t> open_count{0};  // While it is zero, the handler makes no system call here.
  std::array<std::atomic<Slot*>, 256> buckets{};
};

constinit ThreadMailbox::Table ThreadMailbox::table_;

ThreadMailbox::Slot& ThreadMailbox::FreeSlotFor(ThreadId thread) {
  std::atomic<Slot*>& bucket = table_.BucketOf(thread);
  for (Slot* slot = bucket; slot != nullptr; slot = slot->next) {
    if (slot->thread == kNoThread) return *slot;
  }
  return *(bucket = new Slot{bucket});
}

ThreadMailbox::ThreadMailbox(ThreadId thread, SignalRecipient& recipient)
    : slot_(FreeSlotFor(thread)) {
  slot_.recipient = &recipient;
  slot_.thread = thread;
  ++table_.open_count;
}

ThreadMailbox::~ThreadMailbox() {
  slot_.thread = kNoThread;
  while (slot_.users != 0) std::this_thread::yield();
  --table_.open_count;
}

void ThreadMailbox::Deliver(int signal, const siginfo_t& info, const void* ucontext) {
  if (table_.open_count == 0) return;
  const ThreadId thread = ThisThreadId();
  for (Slot* slot = table_.BucketOf(thread); slot != nullptr; slot = slot->next) {
    if (slot->thread != thread) continue;
    ++slot->users;
    if (slot->thread == thread) slot->recipient->OnSignal(signal, info, ucontext);
    --slot->users;
  }
}

void ThreadMailbox::CloseAllAfterFork() {
  table_.open_count = 0;
  for (const std::atomic<Slot*>& bucket : table_.buckets) {
    for (Slot* slot = bucket; slot != nullptr; slot = slot->next) {
      slot->thread = kNoThread;
      slot->users = 0;
    }
  }
}

}  // namespace vmp::internal
