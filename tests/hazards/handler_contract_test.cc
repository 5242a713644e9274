// Follows every call and jump in the built library, from the signal handler on.
#include <gmock/gmock.h>

#include <regex>
#include <set>
#include <sstream>

#include "tests/support/command.h"

namespace vmp::test {
namespace {

using FunctionNames = std::set<std::string>;

struct Function {
  FunctionNames callees;
  bool calls_indirectly = false;
};

// A function's cold part counts as the function.
std::string FunctionIn(std::string_view line) {
  const size_t start = line.find('<') + 1;
  std::string_view name = line.substr(start, line.rfind('>') - start);
  name = name.substr(0, name.rfind("+0x"));
  return std::string(name.substr(0, name.find(" [clone .cold]")));
}

const std::map<std::string, Function>& Library() {
  static const auto functions = [] {
    std::map<std::string, Function> all;
    std::istringstream listing(
        RunCommand("objdump -dC --no-show-raw-insn packaging/libvm_profiler.so.0").out);
    Function* function = nullptr;
    for (std::string line; std::getline(listing, line);) {
      if (line.ends_with(">:")) function = &all[FunctionIn(line)];
      const bool is_call = line.find("\tcall ") != std::string::npos;
      if (function == nullptr || (!is_call && line.find("\tj") == std::string::npos)) continue;
      if (line.ends_with('>')) {
        function->callees.insert(FunctionIn(line));
      } else {
        function->calls_indirectly |= is_call;
      }
    }
    return all;
  }();
  return functions;
}

struct Reach {
  // From each function whose name holds one of `roots`.
  explicit Reach(std::initializer_list<std::string_view> roots) {
    for (const std::string_view root : roots) {
      const auto is_root = [root](const auto& entry) {
        return entry.first.find(root) != std::string::npos;
      };
      EXPECT_TRUE(std::ranges::any_of(Library(), is_root)) << root;
      for (const auto& entry : Library()) {
        if (is_root(entry)) Visit(entry.first);
      }
    }
  }

  void Visit(const std::string& name) {
    if (const size_t at = name.find('@'); at != std::string::npos) {
      imports.insert(name.substr(0, at));
    } else if (visited.insert(name).second) {
      if (Library().at(name).calls_indirectly) indirect_callers.insert(name);
      for (const std::string& callee : Library().at(name).callees) {
        if (std::regex_match(callee, kHeapFunction)) heap_users.insert(name);
        Visit(callee);
      }
    }
  }

  static inline const std::regex kHeapFunction{"(malloc|realloc|free)@.*"};
  FunctionNames visited, imports, indirect_callers, heap_users;
};

TEST(HandlerContract, TheHandlerCallsOnlyWhatIsSafeInOne) {
  // A VM's own handler may call the first three. The rest after the handler are what virtual calls
  // reach.
  const Reach reach({"vmp::Walk(", "vmp::CopyStack(", "vmp::WalkCopy(",
                     "::HandleSignal(int, siginfo_t*", "::Acknowledge(",
                     "ThreadListener::OnInterrupt(", "ThreadListener::OnUnseenTime(",
                     "UnregisteredThread::OnSignal(", "ElfImage::ReadRule(", "BufferStream::Begin(",
                     "BufferStream::Append(", "ChainMerger::", "ChainCopier::",
                     "LocalChainMemory::", "PlaceCache::BeginIfNew(", "PlaceCache::End("});
  const FunctionNames allowed = {
      // Safe by POSIX.
      "clock_gettime", "fcntl", "getpid", "memchr", "memcmp", "memcpy", "memmove", "memset",
      "pthread_self", "sem_post",
      // Bare system calls, and what glibc answers with no lock.
      "getrlimit", "gettid", "ioctl", "mmap", "munmap", "prctl", "syscall", "sysconf",
      "__errno_location", "_dl_find_object",
      // Only in clean-up code for exceptions, and nothing here throws one.
      "_Unwind_Resume"};
  EXPECT_THAT(reach.imports, testing::IsSubsetOf(allowed));
  EXPECT_THAT(
      reach.indirect_callers,
      testing::Each(testing::AnyOf(
          testing::HasSubstr("InterruptedThread::"), testing::HasSubstr("ThreadMailbox::Deliver("),
          testing::HasSubstr("Registry::ReadRule("), testing::HasSubstr("StackCopier::"),
          testing::HasSubstr("ChainCopier::"), testing::HasSubstr("ChainReader::"),
          testing::HasSubstr("ChainEvaluator::"), testing::HasSubstr("ReadChain("))));
  EXPECT_THAT(reach.visited, testing::Contains(testing::StartsWith("vmp::internal::BeginWalk(")));
}

TEST(HandlerContract, TheCrashBacktraceNeitherAllocatesNorLocks) {
  const Reach reach({"WriteBacktraceFrom(", "::WalkAndPrint(",
                     "CrashPrinter::", "ElfImage::ReadRule(",
                     "ChainMerger::", "LocalChainMemory::", "PlaceCache::BeginIfNew("});
  const FunctionNames allowed = {
      // Safe by POSIX.
      "close", "fstat", "getpid", "memchr", "memcmp", "memcpy", "memmove", "memset", "open",
      "pthread_self", "pthread_sigmask", "read", "sigaddset", "sigemptyset", "sigfillset",
      "sigismember", "strcmp", "strlen", "strncmp", "strnlen", "write",
      // Bare system calls, and what glibc does with no lock.
      "getcontext", "getrlimit", "gettid", "makecontext", "mmap", "mprotect", "mremap", "munmap",
      "nanosleep", "sigaltstack", "swapcontext", "syscall", "__errno_location",
      // The demanglers format integers with these, for which glibc neither allocates nor locks.
      "__snprintf_chk", "__sprintf_chk",
      // Only after a failed check.
      "_Unwind_Resume", "__stack_chk_fail", "std::__throw_out_of_range_fmt(char const*, ...)",
      // See below.
      "free", "malloc", "realloc"};
  EXPECT_THAT(reach.imports, testing::IsSubsetOf(allowed));
  // The Rust demangler allocates there for punycode, and CrashPrinter never gives it any.
  EXPECT_THAT(reach.heap_users, testing::ElementsAre("print_ident"));
}

TEST(HandlerContract, TheCheckSeesAnAllocationManyCallsAway) {
  EXPECT_THAT(Reach({"vmp::SetCounter("}).imports,
              testing::Contains("operator new(unsigned long)"));
}

}  // namespace
}  // namespace vmp::test
