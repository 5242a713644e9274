#include "vm_profiler/os/system_windows.h"

#include <algorithm>
#include <array>

#include "vm_profiler/os/mapping.h"

namespace vmp::internal {
namespace {

constexpr std::wstring_view kLongPrefix = LR"(\\?\)";
constexpr std::wstring_view kLongNetworkPrefix = LR"(\\?\UNC\)";

}  // namespace

std::wstring Widen(std::string_view utf8) {
  std::wstring wide(utf8.size(), L'\0');
  const auto size = static_cast<int>(utf8.size());
  const char* const bytes = std::to_address(utf8.begin());
  wide.resize(static_cast<size_t>(MultiByteToWideChar(CP_UTF8, 0, bytes, size, wide.data(), size)));
  return wide;
}

std::string Narrow(std::wstring_view utf16) {
  std::string narrow(3 * utf16.size(), '\0');
  narrow.resize(static_cast<size_t>(
      WideCharToMultiByte(CP_UTF8, 0, utf16.data(), static_cast<int>(utf16.size()), narrow.data(),
                          static_cast<int>(narrow.size()), nullptr, nullptr)));
  return narrow;
}

std::wstring LongPath(std::string_view path) {
  const std::wstring given = Widen(path);
  std::wstring full(GetFullPathNameW(given.c_str(), 0, nullptr, nullptr), L'\0');
  const DWORD size =
      GetFullPathNameW(given.c_str(), static_cast<DWORD>(full.size()), full.data(), nullptr);
  full.resize(size < full.size() ? size : 0);
  // A device, such as NUL or a named pipe, has a prefix of its own.
  if (full.empty() || full.starts_with(kLongPrefix) || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? full.replace(0, 2, kLongNetworkPrefix)
                                    : full.insert(0, kLongPrefix);
}

std::string PlainPath(std::wstring_view path) {
  std::string plain;
  if (path.starts_with(kLongNetworkPrefix)) {
    plain = "//" + Narrow(path.substr(kLongNetworkPrefix.size()));
  } else {
    plain = Narrow(path.substr(path.starts_with(kLongPrefix) ? kLongPrefix.size() : 0));
  }
  std::ranges::replace(plain, '\\', '/');
  return plain;
}

Error SystemError(const std::string& what) {
  const DWORD number = GetLastError();
  std::array<wchar_t, 512> text{};
  std::wstring_view message(
      text.data(), FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS,
                                  nullptr, number, 0, text.data(), text.size(), nullptr));
  message = message.substr(0, message.find_last_not_of(L" .\r\n") + 1);
  return {ErrorCode::kSystem,
          what + ": " + (message.empty() ? "error " + std::to_string(number) : Narrow(message))};
}

void PinThisLibrary() {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<const wchar_t*>(&PinThisLibrary), &module);
}

Address teb::This() {
  uintptr_t self = 0;
  asm("mov %%gs:0x30, %0" : "=r"(self));
  return Address(self);
}

}  // namespace vmp::internal
