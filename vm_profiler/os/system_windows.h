// What the files for Windows share: the system's header, handles, and its form of text.
#pragma once

#include <windows.h>

#include <memory>
#include <string>
#include <string_view>

#include "codemap/address.h"

namespace vmp::internal {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

// Some calls fail with null, and others with INVALID_HANDLE_VALUE. Either gives an empty Handle.
inline Handle Adopt(HANDLE handle) {
  return Handle(handle != INVALID_HANDLE_VALUE ? handle : nullptr);
}

inline constexpr DWORD kExecutablePages =
    PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;

// What is not valid in the one encoding becomes U+FFFD in the other.
std::wstring Widen(std::string_view utf8);
std::string Narrow(std::wstring_view utf16);

// The absolute form of a UTF-8 path that the system takes at any length.
std::wstring LongPath(std::string_view path);

// A path as users see it: in UTF-8, with no prefix for length, and with forward slashes, which the
// system takes too. Shared code then needs to know of only one separator.
std::string PlainPath(std::wstring_view path);

// A function of ntdll.dll, or null. It may wait for the loader's lock.
template <typename Function>
Function* FindInNtdll(const char* name) {
  return reinterpret_cast<Function*>(
      reinterpret_cast<void (*)()>(GetProcAddress(GetModuleHandleW(L"ntdll.dll"), name)));
}

// Keeps the library loaded for good, for the sake of a thread or a callback that is never ended.
void PinThisLibrary();

// Keeps the host's GetLastError, in code that interrupts the host. Async-signal-safe.
class ScopedLastError {
 public:
  ScopedLastError() = default;
  ScopedLastError(const ScopedLastError&) = delete;
  ScopedLastError& operator=(const ScopedLastError&) = delete;
  ~ScopedLastError() { SetLastError(hosts_); }

 private:
  const DWORD hosts_ = GetLastError();
};

// Offsets in a thread environment block (TEB), which the gs segment points at. Compilers and
// debuggers rely on them, so they are the same in every version.
namespace teb {
inline constexpr size_t kStackTop = 0x8;
inline constexpr size_t kProcessBlock = 0x60;
inline constexpr size_t kStackBottom = 0x1478;  // Of all that is reserved for it.
inline constexpr size_t kTlsSlots = 0x1480;
inline constexpr size_t kMoreTlsSlots = 0x1780;  // Points at those from TLS_MINIMUM_AVAILABLE on.

// Of the calling thread. Async-signal-safe.
Address This();

// The stack that the thread is running on. A switch to a fiber changes it.
AddressRange StackOf(Address teb, const auto& read_word) {
  const Address bottom = read_word(teb + kStackBottom);
  return {bottom, read_word(teb + kStackTop) - bottom};
}
}  // namespace teb

// For memory of this process that is known to be there.
inline Address ReadOwnWord(Address word) { return *word.As<const Address>(); }

}  // namespace vmp::internal
