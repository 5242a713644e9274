// Takes the public headers down the path that MSVC does, with GNU's extensions forbidden. There is
// no MSVC here, so Clang stands in, with its own versions of MSVC's intrinsics. package_test.sh
// writes the two lists of headers.
#include "standard_headers.h"
#define _MSC_VER 1930  // NOLINT(*-reserved-identifier)
#define _M_X64 100     // NOLINT(*-reserved-identifier)
#undef __GNUC__
#undef __x86_64__
#pragma GCC poison asm __asm__ __attribute__ gnu __int128 __builtin_dwarf_cfa __builtin_memcpy
#pragma GCC poison __builtin_frame_address __builtin_return_address __atomic_store_n
#include "public_headers.h"

namespace {

__declspec(noinline) void Interpret(vmp::Stack& stack, const void* position,
                                    vmp::ExitFrame& published) {
  const vmp::ScopedInterpretedFrame frame(stack, position);
  const vmp::ScopedExitFrame exit_frame(stack);
  published = *stack.exit_frames;
  std::cout << vmp::Backtrace();
}

}  // namespace

int main() {
  static const char bytecode = 0;
  vmp::ProcessCodeMap()
      .Add({{vmp::Address::Of(&bytecode), 1}, {"script"}, vmp::Tier::kInterpreted})
      .value();
  vmp::ExitFrame published;
  Interpret(vmp::ThisThreadStacks().current(), &bytecode, published);
  const bool is_in_interpreter = published.return_address - vmp::Address::Of(Interpret) < 1000 &&
                                 vmp::Address::Of(&published) - published.stack_pointer < 1000;
  return is_in_interpreter ? 0 : 1;
}
