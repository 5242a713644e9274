// The groups and their fields are those of the Arm Architecture Reference Manual, chapter C4.
#include "codemap/machine/decoder_aarch64.h"

namespace vmp::internal::aarch64 {
namespace {

using Kind = Decoded::Kind;

// Register 31 is the zero register in most operands, and the stack pointer in the others.
constexpr uint32_t kZeroOrSp = 31;

class Decoder {
 public:
  explicit Decoder(Word word) : word_(word) {}

  Decoded Run() {
    if (Field(28, 26) == 0b100) {
      DecodeImmediateData();
    } else if (Field(28, 26) == 0b101) {
      DecodeControl();
    } else if (Bit(27) && !Bit(25)) {
      DecodeMemory();
    } else if (Field(27, 25) == 0b101) {
      DecodeRegisterData();
    } else if (Field(27, 25) == 0b111) {
      DecodeFloatingPoint();
    } else if (Field(28, 25) == 0b0010) {
      DecodeScalableVector();
    } else if (Field(28, 25) != 0 || !Bit(31)) {  // The remaining group is SME's.
      out_.kind = Kind::kInvalid;
    }
    return out_;
  }

 private:
  uint32_t Field(int high, int low) const { return Bits(word_, high, low); }
  bool Bit(int index) const { return Field(index, index) != 0; }
  int64_t Signed(int high, int low) const {
    return static_cast<int32_t>(Raw(word_) << (31 - high)) >> (31 - high + low);
  }
  bool Is(uint32_t mask, uint32_t pattern) const { return (Raw(word_) & mask) == pattern; }

  uint32_t rd() const { return Field(4, 0); }
  uint32_t rn() const { return Field(9, 5); }
  uint32_t rt2() const { return Field(14, 10); }
  uint32_t rm() const { return Field(20, 16); }

  static std::optional<Register> UnlessZero(uint32_t number) {
    return number == kZeroOrSp ? std::nullopt : std::optional(static_cast<Register>(number));
  }
  void Write(uint32_t number, bool may_be_sp = false) {
    if (number < kZeroOrSp || (number == kZeroOrSp && may_be_sp)) out_.written |= 1U << number;
  }
  void SetAddition(int64_t amount, uint32_t from) {
    out_.kind = Kind::kAdd;
    out_.first = static_cast<Register>(rd());
    out_.base = static_cast<Register>(from);
    out_.offset = amount;
  }

  void DecodeImmediateData() {
    const uint32_t group = Field(25, 23);
    const bool is_addition = group == 0b010 || group == 0b011;
    const bool is_logical = group == 0b100;
    Write(rd(), (is_addition && !Bit(29)) || (is_logical && Field(30, 29) != 0b11));
    if (out_.written == 0) return;
    if (group <= 0b001) {
      out_.kind = Kind::kAddress;
      out_.first = static_cast<Register>(rd());
      out_.is_page = Bit(31);
      out_.offset = (Signed(23, 5) * 4 + Field(30, 29)) * (out_.is_page ? 4096 : 1);
    } else if (group == 0b010 && Bit(31)) {
      const int64_t amount = int64_t{Field(21, 10)} << (Bit(22) ? 12 : 0);
      SetAddition(Bit(30) ? -amount : amount, rn());
    }
  }

  void DecodeRegisterData() {
    const bool sets_only_flags =
        Field(28, 21) == 0b11010010 || (Field(28, 21) == 0b11010000 && Field(15, 10) != 0);
    if (sets_only_flags) return;
    if (Is(0xffff8000, 0xdac10000)) {
      out_.kind = Kind::kSign;
      return;
    }
    const bool is_extended_addition = Field(28, 24) == 0b01011 && Bit(21);
    Write(rd(), is_extended_addition && !Bit(29));
    const bool is_move = Is(0xffe0ffe0, 0xaa0003e0);
    if (is_move && rd() != kZeroOrSp && rm() != kZeroOrSp) SetAddition(0, rm());
  }

  void DecodeFloatingPoint() {
    const uint32_t opcode = Field(18, 16);
    const bool converts = Is(0x5f20fc00, 0x1e200000) && opcode != 2 && opcode != 3 && opcode != 7;
    const bool converts_to_fixed_point = Is(0x5f200000, 0x1e000000) && opcode <= 1;
    const bool extracts_lane = Is(0xbfe0ec00, 0x0e002c00);
    if (converts || converts_to_fixed_point || extracts_lane) Write(rd());
  }

  void DecodeScalableVector() {
    const bool adds_vector_length = Is(0xff20f000, 0x04205000);
    const bool counts = Is(0xff20e000, 0x0420e000) || Is(0xff30c000, 0x25208000);
    const bool extracts_lane = Is(0xff2ee000, 0x0520a000);
    if (adds_vector_length || counts || extracts_lane) Write(rd(), adds_vector_length);
  }

  void DecodeControl() {
    if (Field(30, 29) == 0b00) {
      out_.kind = Bit(31) ? Kind::kCall : Kind::kJump;
      out_.offset = Signed(25, 0) * 4;
    } else if (Field(30, 29) == 0b01 || Field(31, 24) == 0b01010100) {
      const bool tests_bit = Field(30, 25) == 0b011011;
      const bool is_always = Field(31, 24) == 0b01010100 && Field(3, 1) == 0b111;
      out_.kind = is_always ? Kind::kJump : Kind::kBranch;
      out_.offset = Signed(tests_bit ? 18 : 23, 5) * 4;
    } else if (Field(31, 25) == 0b1101011) {
      DecodeBranchToRegister();
    } else if (Field(31, 24) == 0b11010100) {
      out_.kind = Is(0xffe0001f, 0xd4000001) ? Kind::kSystemCall : Kind::kTrap;
      if (out_.kind == Kind::kSystemCall) Write(0);
    } else if (Field(31, 24) == 0b11010101) {
      DecodeSystem();
    } else {
      out_.kind = Kind::kInvalid;
    }
    if (out_.kind == Kind::kCall) Write(Raw(Register::kX30));
  }

  void DecodeBranchToRegister() {
    const uint32_t operation = Field(23, 21);
    const bool returns = operation == 0b010;
    const bool authenticates = Bit(11);
    out_.base = returns && authenticates ? Register::kX30 : UnlessZero(rn());
    if (operation > 0b010 || !out_.base) {
      out_.kind = Kind::kInvalid;
    } else if (returns) {
      out_.kind = Kind::kReturn;
    } else {
      out_.kind = operation == 0b001 ? Kind::kCall : Kind::kJump;
    }
  }

  void DecodeSystem() {
    const bool is_hint = Is(0xfffff01f, 0xd503201f);
    const uint32_t hint = Field(11, 5);
    if (is_hint && hint == 0) out_.kind = Kind::kNop;
    if (is_hint && ((hint >= 7 && hint <= 14) || (hint >= 24 && hint <= 31)))
      out_.kind = Kind::kSign;
    if (Bit(21)) Write(rd());
  }

  void DecodeMemory() {
    out_.base = static_cast<Register>(rn());
    if (Field(29, 28) == 0b11) {
      DecodeSingle();
    } else if (Field(29, 28) == 0b10) {
      DecodePair();
    } else if (Field(29, 28) == 0b01 && !Bit(24)) {
      DecodeLiteral();
    } else if (Field(29, 24) == 0b001000) {
      DecodeExclusiveOrOrdered();
    } else if (Field(29, 25) == 0b00110) {  // ld1 to ld4, and st1 to st4.
      if (Bit(23)) Write(rn(), /*may_be_sp=*/true);
    } else if (Field(29, 24) == 0b011001 && !Bit(21) && Field(11, 10) == 0) {  // ldapur, stlur
      SetTransfer(Field(23, 22) != 0, Field(31, 30), /*is_pair=*/false);
      out_.offset = Signed(20, 12);
    } else {  // Memory tagging, and the memcpy and memset instructions.
      Write(rd());
      Write(rn(), /*may_be_sp=*/Bit(10));
      if (!Bit(21)) Write(rm());
    }
  }

  void SetTransfer(bool loads, uint32_t log_size, bool is_pair) {
    out_.kind = loads ? Kind::kLoad : Kind::kStore;
    out_.bytes = static_cast<uint8_t>((is_pair ? 2U : 1U) << log_size);
    if (is_vector()) return;
    if (log_size == 3) out_.first = UnlessZero(rd());
    if (log_size == 3 && is_pair) out_.second = UnlessZero(rt2());
    if (loads) Write(rd());
    if (loads && is_pair) Write(rt2());
  }
  bool is_vector() const { return Bit(26); }

  // `mode` is the addressing mode of a pair or of a single register. In both, its low bit says
  // whether the base is written back.
  void SetOffset(int64_t offset, uint32_t mode) {
    constexpr uint32_t kPostIndex = 0b01;
    out_.offset = mode == kPostIndex ? 0 : offset;
    if ((mode & 1) == 0) return;
    out_.added_to_base = static_cast<int32_t>(offset);
    Write(rn(), /*may_be_sp=*/true);
  }

  void DecodeSingle() {
    const uint32_t operation = Field(23, 22);
    const bool has_two_registers = !Bit(24) && Bit(21);
    if (has_two_registers && Field(11, 10) != 0b10) {  // Atomic operations, and ldraa.
      Write(rd());
      if (Field(11, 10) == 0b11) Write(rn(), /*may_be_sp=*/true);
      return;
    }
    const uint32_t log_size = is_vector() && Bit(23) ? 4 : Field(31, 30);
    const bool prefetches = !is_vector() && log_size == 3 && Bit(23);
    if (prefetches) return;
    SetTransfer(is_vector() ? Bit(22) : operation != 0, log_size, /*is_pair=*/false);
    if (Bit(24)) {
      out_.offset = int64_t{Field(21, 10)} << log_size;
    } else if (has_two_registers) {
      out_.is_indexed = true;
    } else {
      SetOffset(Signed(20, 12), Field(11, 10));
    }
  }

  void DecodePair() {
    const uint32_t log_size = 2 + (is_vector() ? Field(31, 30) : Field(31, 31));
    SetTransfer(Bit(22), log_size, /*is_pair=*/true);
    SetOffset(Signed(21, 15) * (1 << log_size), Field(24, 23));
  }

  void DecodeLiteral() {
    const uint32_t operation = Field(31, 30);
    if (operation == 0b11) return;  // A prefetch.
    SetTransfer(true, 2 + (is_vector() ? operation : operation % 2), /*is_pair=*/false);
    out_.base.reset();
    out_.offset = Signed(23, 5) * 4;
  }

  void DecodeExclusiveOrOrdered() {
    const bool is_pair = !Bit(23) && Bit(21);
    const bool compares_and_swaps = Bit(21) && (Bit(23) || !Bit(31));
    if (compares_and_swaps) {
      Write(rm());
      if (is_pair) Write(rm() + 1);
      return;
    }
    SetTransfer(Bit(22), Field(31, 30), is_pair);
    out_.is_exclusive = !Bit(23);
    if (out_.is_exclusive && !Bit(22)) Write(rm());
  }

  Word word_;
  Decoded out_;
};

}  // namespace

Decoded Decode(Word word) { return Decoder(word).Run(); }

}  // namespace vmp::internal::aarch64
