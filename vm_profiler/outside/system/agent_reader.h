#pragma once

#include <thread>

#include "vm_profiler/channel/event_ring.h"
#include "vm_profiler/outside/system/inbox.h"
#include "vm_profiler/walk.h"

namespace vmp::internal {

// An agent's event, taken apart. It views the bytes that it was parsed from.
struct AgentEvent {
  // Returns nothing if the bytes are malformed.
  static std::optional<AgentEvent> Parse(std::string_view bytes);

  // A part that is missing is empty, and one of the wrong size gives a value of all zeros.
  std::string_view Text(size_t part) const { return part < parts.size() ? parts[part] : ""; }
  template <typename Value>
  Value As(size_t part) const {
    Value value{};
    if (Text(part).size() == sizeof value)
      std::memcpy(static_cast<void*>(&value), Text(part).data(), sizeof value);
    return value;
  }

  EventHeader header;
  std::vector<std::string_view> parts;
  // These three are empty unless it has a stack.
  StackCopy stack;
  Address caller;
  std::span<const char> packed_labels;
};

// Moves events from the agents' ring to an inbox. A thread of its own does so whenever the ring
// fills up, so that the agents do not wait while `vmp` reads a large file.
class AgentReader {
 public:
  // That thread calls `request_pass` when an agent has asked for one.
  AgentReader(cli::EventRing& ring, Inbox& inbox, std::function<void()> request_pass);
  AgentReader(const AgentReader&) = delete;
  AgentReader& operator=(const AgentReader&) = delete;
  ~AgentReader();

  // The first drains the ring. Call the second once its events have been dealt with.
  void BeginPass();
  void EndPass() { reader_.EndPass(); }

 private:
  void Drain(bool hold_back);

  cli::EventRing::Reader reader_;
  Inbox& inbox_;
  std::mutex drain_mutex_;
  std::jthread thread_;
};

}  // namespace vmp::internal
