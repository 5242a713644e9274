// What the C functions share: handles, errors, and reading what C passed in.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <stdexcept>

#include "vm_profiler/native_modules.h"
#include "vm_profiler/profiler.h"
#include "vm_profiler/vmp.h"
#include "vm_profiler/walk.h"

struct vmp_code_map {  // NOLINT(readability-identifier-naming)
  vmp::CodeMap map;
  vmp::NativeModules modules{map};
};
struct vmp_profile : vmp::Profile {};  // NOLINT(readability-identifier-naming)

namespace vmp::internal {

// Sets vmp_last_error.
vmp_status Report(const Error& error);
inline vmp_status Report(const Status& status) {
  return status.ok() ? VMP_OK : Report(status.error());
}

// Runs `body`, which returns a Status. The readers below throw, and no exception may reach C.
vmp_status AtBoundary(const auto& body) noexcept {
  try {
    return Report(Status(body()));
  } catch (const std::invalid_argument& problem) {
    return Report(InvalidArgument(problem.what()));
  } catch (const std::exception&) {
    return Report(Error{ErrorCode::kSystem, "out of memory"});
  }
}

template <typename T>
T& Required(T* pointer, const char* name) {
  if (pointer == nullptr) throw std::invalid_argument(std::string(name) + " is NULL");
  return *pointer;
}

inline std::string_view OrEmpty(const char* text) { return text != nullptr ? text : ""; }
inline std::string_view RequiredText(const char* text, const char* name) {
  return &Required(text, name);
}

template <typename T>
std::span<const T> ArrayOf(const T* items, size_t count, const char* name) {
  return {count > 0 ? &Required(items, name) : items, count};
}

void CheckSizeIsSet(const auto* given, const char* name) {
  if (Required(given, name).size <= sizeof(size_t))
    throw std::invalid_argument(std::string(name) + "->size is not set");
}

// Reads a struct that begins with its size. Members that an older caller lacks are taken as zero.
// Members that only a newer release has must be zero, since this one could not honour them.
template <typename Struct>
Struct ReadSized(const Struct* given, const char* name) {
  CheckSizeIsSet(given, name);
  const std::span bytes(reinterpret_cast<const char*>(given), given->size);
  const size_t known = std::min(bytes.size(), sizeof(Struct));
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; })) {
    throw std::invalid_argument(std::string(name) +
                                " sets members that this release does not have");
  }
  Struct whole{};
  std::memcpy(&whole, given, known);
  return whole;
}

// Fills in as much of a struct as the caller's release has, and zeroes what only a newer one has.
template <typename Struct>
void WriteSized(std::type_identity_t<Struct> whole, Struct* out) {
  whole.size = out->size;
  std::memset(out, 0, whole.size);
  std::memcpy(out, &whole, std::min(whole.size, sizeof whole));
}

// Returns what `make` does, or null if there is no memory.
auto* NewHandle(const auto& make) {
  decltype(make()) handle = nullptr;
  AtBoundary([&] {
    handle = make();
    return Status();
  });
  return handle;
}

// In the order of vmp_tier.
inline constexpr std::array kTiers = {Tier::kBaseline, Tier::kOptimized, Tier::kInterpreted,
                                      Tier::kStub,     Tier::kNative,    Tier::kJit};
inline vmp_tier TierForC(Tier tier) {
  return static_cast<vmp_tier>(std::ranges::find(kTiers, tier) - kTiers.begin());
}

// Why an incomplete stack is so. ToString gives whole string literals, which end in NUL.
// Async-signal-safe.
inline const char* ReasonForC(WalkEnd end) {
  return end == WalkEnd::kRoot ? "gap or guess" : ToString(end).begin();
}

// The C++ value for a C enumerator.
template <typename T, size_t kCount>
T Choose(const std::array<T, kCount>& values, unsigned number, const char* name) {
  if (number >= kCount) throw std::invalid_argument(std::string(name) + " is unknown");
  return values[number];
}

// Hands over a new handle for a result, unless the caller wants none.
template <typename Handle, typename T>
Status Give(Result<T> result, Handle** handle) {
  if (!result.ok()) return result.error();
  if (handle != nullptr) *handle = new Handle{std::move(result).value()};
  return {};
}

inline CodeMap& MapOf(vmp_code_map* map) { return map != nullptr ? map->map : ProcessCodeMap(); }

Status WriteTo(vmp_sink sink, void* context, std::string_view bytes);

// Frames are passed between C and C++ without conversion, so the two must agree.
static_assert(sizeof(vmp_frame) == sizeof(Frame) &&
              offsetof(vmp_frame, address) == offsetof(Frame, address) &&
              offsetof(vmp_frame, kind) == offsetof(Frame, kind) &&
              offsetof(vmp_frame, replaced) == offsetof(Frame, replaced) &&
              offsetof(vmp_frame, provenance) == offsetof(Frame, provenance));
static_assert(VMP_FRAME_INTERPRETED == Raw(Frame::Kind::kInterpreted) &&
              VMP_LINK_GAP == Raw(Frame::Link::kGap) &&
              VMP_PROVENANCE_NONE == Raw(Provenance::kNone));

}  // namespace vmp::internal
