// Pins what codemap/cpu.h declares on AArch64. The rest of the API is the same on both CPUs.
#include <type_traits>

#include "codemap/cpu.h"

using namespace vmp;
using enum Register;

static_assert([] {
  int number = 0;
  for (const Register reg : {kX0,  kX1,  kX2,  kX3,  kX4,  kX5,  kX6,  kX7,  kX8,  kX9,  kX10,
                             kX11, kX12, kX13, kX14, kX15, kX16, kX17, kX18, kX19, kX20, kX21,
                             kX22, kX23, kX24, kX25, kX26, kX27, kX28, kX29, kX30, kSp}) {
    if (Raw(reg) != number++) return false;
  }
  return true;
}());
static_assert(cpu::kName == "aarch64" && cpu::kRegisterCount == 32);
static_assert(cpu::kStackPointer == kSp && cpu::kFramePointer == kX29 &&
              cpu::kLinkRegister == kX30);
static_assert(cpu::kCalleeSaved ==
              std::array{kX29, kX19, kX20, kX21, kX22, kX23, kX24, kX25, kX26, kX27, kX28});
static_assert(cpu::kBytesPushedByCall == 0 && cpu::kPushSize == 16 && cpu::kRedZoneSize == 0);
static_assert(cpu::kDwarfProgramCounter == 32 && cpu::kRegisterNames[31] == "sp");
static_assert(std::is_convertible_v<decltype(&cpu::StripSignature), Address (*)(Address)>);
