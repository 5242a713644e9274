#include "vm_profiler/images/pe/dbghelp_module.h"

// DbgHelp's header needs the system's before it.
// clang-format off
#include "vm_profiler/os/system_windows.h"
#include <dbghelp.h>
// clang-format on

#include <algorithm>
#include <mutex>

// MinGW's library has these, and its header does not.
extern "C" {
DWORD SymAddrIncludeInlineTrace(HANDLE, DWORD64);
BOOL SymQueryInlineTrace(HANDLE, DWORD64, DWORD, DWORD64, DWORD64, DWORD*, DWORD*);
BOOL SymFromInlineContextW(HANDLE, DWORD64, ULONG, DWORD64*, SYMBOL_INFOW*);
BOOL SymGetLineFromInlineContextW(HANDLE, DWORD64, ULONG, DWORD64, DWORD*, IMAGEHLP_LINEW64*);
}

namespace vmp::internal {
namespace {

// Each session has one module, so all can pretend that theirs is here.
constexpr DWORD64 kBase = 0x10000000;

// DbgHelp is for one thread at a time, and its options are the whole process's. So the host's are
// put back after each use.
class ScopedDbgHelp {
 public:
  ScopedDbgHelp() {
    SymSetOptions(SYMOPT_LOAD_LINES | SYMOPT_UNDNAME | SYMOPT_FAIL_CRITICAL_ERRORS |
                  SYMOPT_NO_PROMPTS);
  }
  ScopedDbgHelp(const ScopedDbgHelp&) = delete;
  ScopedDbgHelp& operator=(const ScopedDbgHelp&) = delete;
  ~ScopedDbgHelp() { SymSetOptions(hosts_options_); }

 private:
  static std::mutex& Mutex() {
    static auto* const mutex = new std::mutex;  // A static profile may outlast any static mutex.
    return *mutex;
  }

  const std::lock_guard<std::mutex> lock_{Mutex()};
  const DWORD hosts_options_ = SymGetOptions();
};

struct NamedSymbol : SYMBOL_INFOW {
  NamedSymbol() : SYMBOL_INFOW{.SizeOfStruct = sizeof(SYMBOL_INFOW), .MaxNameLen = MAX_SYM_NAME} {}
  std::string name() const { return Narrow(static_cast<const wchar_t*>(Name)); }

  std::array<wchar_t, MAX_SYM_NAME> rest_of_name{};
};

SourceFrame FrameAtLine(std::string name, const IMAGEHLP_LINEW64& line) {
  if (line.FileName == nullptr) return {{std::move(name)}};
  return {{std::move(name), PlainPath(line.FileName)}, {line.LineNumber}};
}

// A symbol server is asked only if the user has named one in _NT_SYMBOL_PATH.
std::wstring SearchPathFor(const std::wstring& image) {
  std::wstring users(UNICODE_STRING_MAX_CHARS + 1, L'\0');
  users.resize(GetEnvironmentVariableW(L"_NT_SYMBOL_PATH", users.data(), UNICODE_STRING_MAX_CHARS));
  return image.substr(0, image.rfind(L'\\')) + (users.empty() ? L"" : L";" + users);
}

}  // namespace

DbgHelpModule::DbgHelpModule(const LoadedImage& image) {
  std::wstring path = Widen(image.path_to_open);
  std::ranges::replace(path, L'/', L'\\');
  if (path.size() >= MAX_PATH) path = LongPath(image.path_to_open);
  const std::wstring search_path = SearchPathFor(path);

  const ScopedDbgHelp dbghelp;
  has_session_ = SymInitializeW(session(), search_path.c_str(), /*fInvadeProcess=*/FALSE) != 0;
  const auto size = static_cast<DWORD>(image.readable_segments.at(0).size);
  if (!has_session_ ||
      SymLoadModuleExW(session(), nullptr, path.c_str(), nullptr, kBase, size, nullptr, 0) == 0)
    failure_ = SystemError("DbgHelp cannot load it");
}

DbgHelpModule::~DbgHelpModule() {
  const ScopedDbgHelp dbghelp;
  if (has_session_) SymCleanup(session());
}

std::optional<DbgHelpModule::Symbol> DbgHelpModule::SymbolBefore(pdata::Rva address) const {
  const ScopedDbgHelp dbghelp;
  NamedSymbol symbol;
  DWORD64 displacement = 0;
  if (failure_ || SymFromAddrW(session(), kBase + Raw(address), &displacement, &symbol) == 0)
    return std::nullopt;
  const bool has_size = symbol.Tag == 5;  // SymTagFunction. Any other's size is a guess.
  return Symbol{static_cast<pdata::Rva>(symbol.Address - kBase), has_size ? symbol.Size : 0,
                symbol.name()};
}

std::vector<SourceFrame> DbgHelpModule::FramesAt(pdata::Rva address) const {
  if (failure_) return {{}};
  const ScopedDbgHelp dbghelp;
  const DWORD64 at = kBase + Raw(address);
  std::vector<SourceFrame> frames;
  DWORD into_line = 0;

  // The contexts count up from the innermost inlined call to the function itself.
  DWORD depth = SymAddrIncludeInlineTrace(session(), at);
  DWORD context = 0;
  if (DWORD index = 0;
      depth > 0 && SymQueryInlineTrace(session(), at, 0, at, at, &context, &index) == 0)
    depth = 0;
  for (; depth > 0; --depth, ++context) {
    NamedSymbol symbol;
    IMAGEHLP_LINEW64 line{.SizeOfStruct = sizeof line};
    DWORD64 displacement = 0;
    if (SymFromInlineContextW(session(), at, context, &displacement, &symbol) == 0) continue;
    SymGetLineFromInlineContextW(session(), at, context, 0, &into_line, &line);
    frames.push_back(FrameAtLine(symbol.name(), line));
  }

  IMAGEHLP_LINEW64 line{.SizeOfStruct = sizeof line};
  SymGetLineFromAddrW64(session(), at, &into_line, &line);
  frames.push_back(FrameAtLine({}, line));
  std::ranges::reverse(frames);
  return frames;
}

}  // namespace vmp::internal
