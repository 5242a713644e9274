#include "vm_profiler/cli/launch_windows.h"

#include "vm_profiler/os/mapping.h"

namespace vmp::cli {
namespace {

// A program gets one line, and splits that itself. Backslashes are plain text unless a quotation
// mark follows them.
std::string Quote(const std::string& argument) {
  if (!argument.empty() && argument.find_first_of(" \t\n\v\"") == std::string::npos)
    return argument;
  std::string quoted = "\"";
  size_t backslashes = 0;
  for (const char next : argument) {
    if (next == '"') quoted.append(backslashes + 1, '\\');
    backslashes = next == '\\' ? backslashes + 1 : 0;
    quoted += next;
  }
  return quoted.append(backslashes, '\\') + '"';
}

// The system hands a batch file's line to cmd.exe, to which arguments are commands too.
bool IsBatchFile(const std::string& program) {
  const std::wstring path = internal::LongPath(program);
  const wchar_t* const extension = path.c_str() + path.size() - std::min<size_t>(path.size(), 4);
  return _wcsicmp(extension, L".bat") == 0 || _wcsicmp(extension, L".cmd") == 0;
}

}  // namespace

Result<SuspendedProgram> SuspendedProgram::Create(const std::vector<std::string>& command) {
  if (IsBatchFile(command[0]))
    return InvalidArgument(command[0] + " is a batch file. Run it as: cmd /c " + command[0]);
  std::string line;
  for (const std::string& argument : command) line += (line.empty() ? "" : " ") + Quote(argument);

  STARTUPINFOW startup{.cb = sizeof startup,
                       .dwFlags = STARTF_USESTDHANDLES,
                       .hStdInput = GetStdHandle(STD_INPUT_HANDLE),
                       .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
                       .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
  PROCESS_INFORMATION created{};
  if (CreateProcessW(nullptr, internal::Widen(line).data(), nullptr, nullptr,
                     /*bInheritHandles=*/TRUE, CREATE_SUSPENDED, nullptr, nullptr, &startup,
                     &created) != 0)
    return SuspendedProgram(created.hProcess, created.hThread);
  const DWORD why = GetLastError();
  if (why == ERROR_FILE_NOT_FOUND || why == ERROR_PATH_NOT_FOUND)
    return Error{ErrorCode::kNotFound, command[0] + ": command not found"};
  return internal::SystemError("cannot run " + command[0]);
}

SuspendedProgram::~SuspendedProgram() {
  if (thread_) TerminateProcess(process_.get(), 1);
}

void SuspendedProgram::Release() { ResumeThread(std::exchange(thread_, nullptr).get()); }

int SuspendedProgram::Wait() const {
  WaitForSingleObject(process_.get(), INFINITE);
  DWORD code = 0;
  GetExitCodeProcess(process_.get(), &code);
  return static_cast<int>(code);
}

}  // namespace vmp::cli
