#include <capstone/capstone.h>

#include "codemap/machine/decoder_aarch64.h"
#include "codemap/machine/disassembly.h"

namespace vmp::internal {

std::string Disassemble(std::span<const uint8_t> code, CodeOffset offset) {
  if (InstructionSize(code) == 0) return "(not an instruction)";
  // An instruction that is newer than Capstone is shown as its encoding.
  std::string text = ".inst " + ToHex(Raw(aarch64::WordAt(code.data())));
  csh capstone = 0;
  if (cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &capstone) != CS_ERR_OK) return text;
  if (cs_insn* decoded = nullptr;
      cs_disasm(capstone, code.data(), aarch64::kInstructionSize, Raw(offset), 1, &decoded) == 1) {
    text = decoded->mnemonic;
    if (decoded->op_str[0] != '\0') text.append(" ").append(decoded->op_str);
    cs_free(decoded, 1);
  }
  cs_close(&capstone);
  return text;
}

}  // namespace vmp::internal
