#include <cstring>
#include <random>

#include "codemap/eh_frame/cfi_program.h"
#include "codemap/eh_frame/dwarf_opcodes.h"
#include "codemap/eh_frame/extent.h"
#include "codemap/eh_frame/import.h"
#include "codemap/layouts.h"
#include "tests/support/results.h"

namespace vmp {
namespace {

using namespace internal::dw_cfa;
using enum Register;
using Bytes = std::vector<uint8_t>;

constexpr Address kSection(0x7000);
constexpr AddressRange kCode{Address(0x1000), 0x100};

// An .eh_frame section with one CIE, in which the return address is at the top of the stack.
class Section {
 public:
  explicit Section(uint8_t pointer_encoding = 0x1b) : wide_(pointer_encoding == 0x1c) {
    Record({0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, pointer_encoding, kDefCfa, 7, 8, 0x90, 1});
  }

  Section& Function(uintptr_t start, uint32_t size, const Bytes& instructions) {
    Bytes body;
    Append(body, bytes.size() + 4, 4);
    Append(body, start - (kSection.value() + bytes.size() + 8), wide_ ? 8 : 4);
    Append(body, size, wide_ ? 8 : 4);
    body.push_back(0);
    body.insert(body.end(), instructions.begin(), instructions.end());
    Record(body);
    return *this;
  }

  Result<ImportedRules> Import(AddressRange code = kCode) const {
    return ImportEhFrame(bytes, kSection, code);
  }

  Bytes bytes;

 private:
  static void Append(Bytes& to, uint64_t value, int size) {
    for (int i = 0; i < size; ++i) to.push_back(static_cast<uint8_t>(value >> (8 * i)));
  }
  void Record(const Bytes& body) {
    Append(bytes, body.size(), 4);
    bytes.insert(bytes.end(), body.begin(), body.end());
  }

  bool wide_;
};

constexpr uint8_t Advance(uint8_t bytes) { return kAdvanceLoc | bytes; }

const Bytes kTwoEpilogues = {Advance(1), kDefCfaOffset,   16,      0x86, 2,        // push rbp
                             Advance(3), kDefCfaRegister, 6,                       // mov rbp, rsp
                             Advance(4), kRememberState,  kDefCfa, 7,    8, 0xc6,  // leave
                             Advance(1), kRestoreState};                           // ret

TEST(EhFrame, RestoringAStateBringsBackTheCfaToo) {
  for (const int encoding : {0x1b, 0x1c}) {
    const UnwindTable table = Section(static_cast<uint8_t>(encoding))
                                  .Function(0x1010, 0x20, kTwoEpilogues)
                                  .Import()
                                  ->rules;
    const Layout states = layouts::FramePointerFunction();
    EXPECT_EQ(table.RuleAt(CodeOffset{0x0f}), std::nullopt);
    EXPECT_EQ(table.RuleAt(CodeOffset{0x10}), states[0]);
    EXPECT_EQ(table.RuleAt(CodeOffset{0x11}), states[1]);
    EXPECT_EQ(table.RuleAt(CodeOffset{0x14}), states[2]);
    EXPECT_EQ(table.RuleAt(CodeOffset{0x18}), states[3]);
    EXPECT_EQ(table.RuleAt(CodeOffset{0x2f}), states[2]);
    EXPECT_EQ(table.RuleAt(CodeOffset{0x30}), std::nullopt);
  }
}

Bytes RandomProgram(std::mt19937& random) {
  const auto below = [&random](unsigned limit) { return static_cast<uint8_t>(random() % limit); };
  Bytes program;
  for (int remembered = 0, left = 40; left > 0; --left) {
    const uint8_t column = std::array<uint8_t, 3>{3, 6, 16}[below(3)];
    const std::array<Bytes, 6> choices = {
        {{Advance(1 + below(3))},
         {kDefCfa, static_cast<uint8_t>(6 + below(2)), below(128)},
         {static_cast<uint8_t>(kOffset | column), below(8)},
         {static_cast<uint8_t>(kRestore | column)},
         {kRememberState},
         {remembered > 0 ? kRestoreState : kNop}}};
    const Bytes& choice = choices[below(choices.size())];
    remembered += (choice[0] == kRememberState ? 1 : 0) - (choice[0] == kRestoreState ? 1 : 0);
    program.insert(program.end(), choice.begin(), choice.end());
  }
  return program;
}

// The search keeps neither remembered states nor the CIE's rule, and so works quite differently.
TEST(EhFrame, SeekingOneRuleAgreesWithRunningTheWholeProgram) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    const Bytes section = Section().Function(0x1000, 0x40, RandomProgram(random)).bytes;
    const internal::Fde fde = internal::ReadFdes(section, kSection).fdes.at(0);
    UnwindTableBuilder expressions;
    std::vector<internal::CfiRow> rows;
    ASSERT_THAT(RunCfiProgram(fde, expressions, rows), IsOk());
    for (const auto& [start, rule] : rows) {
      UnwindRule sought;
      ASSERT_TRUE(SeekCfiRule(fde, kSection, start, sought));
      ASSERT_EQ(sought, rule) << "round " << round;
    }
  }
}

TEST(EhFrame, ReadsEveryKindOfRegisterRule) {
  const Bytes program = {kRegister,
                         16,
                         10,
                         kUndefined,
                         3,
                         kValOffset,
                         12,
                         2,
                         kOffsetExtendedSf,
                         13,
                         0x7f,
                         kExpression,
                         6,
                         2,
                         0x76,
                         0,
                         kValExpression,
                         14,
                         2,
                         0x77,
                         8,
                         kGnuArgsSize,
                         16,
                         kOffsetExtended,
                         17,
                         4,  // xmm0, which is ignored.
                         kDefCfaExpression,
                         3,
                         0x76,
                         0x78,
                         0x06};
  EXPECT_EQ(Section().Function(0x1000, 4, program).Import()->rules.RuleAt(CodeOffset{0}),
            (UnwindRule{Cfa::LoadedFrom(kRbp, -8), Location::In(kR10)}
                 .With(kRbx, Location::Undefined())
                 .With(kR12, Location::CfaPlus(-16))
                 .With(kR13, Location::AtCfa(8))
                 .With(kRbp, Location::At(kRbp, 0))
                 .With(kR14, Location::In(kRsp, 8))));
}

TEST(EhFrame, SortsFunctionsAndTakesOnlyWhatLiesInTheCode) {
  Section section;
  section.Function(0x1080, 8, {}).Function(0x5000, 8, {}).Function(0xffc, 0x10, kTwoEpilogues);
  const ImportedRules imported = section.Import().value();
  EXPECT_THAT(imported.skipped, testing::IsEmpty());
  EXPECT_EQ(imported.rules.RuleAt(CodeOffset{0}), layouts::FramePointerBody());
  EXPECT_EQ(imported.rules.RuleAt(CodeOffset{0x40}), std::nullopt);
  EXPECT_EQ(imported.rules.RuleAt(CodeOffset{0x80}), layouts::AtEntry());
}

TEST(EhFrame, ReadsACieOfVersionFour) {
  Section section;
  // This version has the sizes of an address and of a segment after the augmentation.
  section.bytes[0] += 2;
  section.bytes[8] = 4;
  section.bytes.insert(section.bytes.begin() + 12, {8, 0});
  const ImportedRules imported = section.Function(0x1000, 0x10, kTwoEpilogues).Import().value();
  EXPECT_EQ(imported.rules.RuleAt(CodeOffset{4}), layouts::FramePointerBody());
}

// Returns how many words it took to find what each registration adds.
size_t WordsReadToRegisterEachOf(size_t count, bool is_backwards) {
  Section section;
  std::vector<Address> records;
  for (size_t i = 0; i < count; ++i) {
    records.push_back(kSection + section.bytes.size());
    section.Function(0x1000 + i, 1, {});
  }
  if (is_backwards) std::ranges::reverse(records);
  size_t reads = 0;
  const auto word_at = [&](Address address) {
    uint32_t word = 0;
    if (const size_t at = address - kSection; at + sizeof word <= section.bytes.size())
      std::memcpy(&word, &section.bytes[at], sizeof word);
    ++reads;
    return word;
  };
  internal::RegistrationScanner scanner;
  for (const Address record : records) {
    const internal::RegisteredExtent extent = scanner.Scan(record, word_at);
    EXPECT_TRUE(extent.records.Contains(record));
    EXPECT_EQ(extent.earlier_cies.start, kSection);
  }
  return reads;
}

TEST(EhFrame, RegisteringEachFdeInTurnTakesLinearTime) {
  for (const bool is_backwards : {false, true})
    EXPECT_LT(WordsReadToRegisterEachOf(1000, is_backwards), 10 * 1000) << is_backwards;
}

TEST(EhFrame, ABadFunctionIsAGapAndTheRestIsKept) {
  Section section;
  section.Function(0x1000, 8, {}).Function(0x1008, 8, {kRestoreState}).Function(0x1010, 8, {});
  const ImportedRules imported = section.Import().value();
  ASSERT_EQ(imported.skipped.size(), 1);
  EXPECT_THAT(imported.skipped[0].message, testing::HasSubstr("never remembered"));
  EXPECT_EQ(imported.rules.RuleAt(CodeOffset{0x08}), std::nullopt);
  EXPECT_EQ(imported.rules.RuleAt(CodeOffset{0x10}), layouts::AtEntry());
}

TEST(EhFrame, FallbacksFillOnlyWhatNoFunctionCovers) {
  const UnwindTable stub =
      UnwindTableBuilder().Add(CodeOffset{0}, layouts::AtEntry(8)).Build().value();
  const std::vector<PlacedRules> fallbacks = {
      {{Address(0x1020), 8}, stub}, {{Address(0x100c), 8}, stub}, {{Address(0x1000), 8}, stub}};
  const UnwindTable table =
      ImportEhFrame(Section().Function(0x1010, 0x10, {}).bytes, kSection, kCode, fallbacks)->rules;
  EXPECT_EQ(table.RuleAt(CodeOffset{0x07}), layouts::AtEntry(8));
  EXPECT_EQ(table.RuleAt(CodeOffset{0x0c}), std::nullopt);
  EXPECT_EQ(table.RuleAt(CodeOffset{0x10}), layouts::AtEntry());
  EXPECT_EQ(table.RuleAt(CodeOffset{0x20}), layouts::AtEntry(8));
  EXPECT_EQ(table.RuleAt(CodeOffset{0x28}), std::nullopt);
}

TEST(EhFrame, SaysWhyNothingCouldBeRead) {
  EXPECT_THAT(Section().Function(0x1000, 8, {0x1f, 0}).Import(),
              FailsWith("record at offset 0x16: it has the unknown instruction 0x1f"));
  EXPECT_THAT(Section().Function(0x1000, 8, {kDefCfa, 7}).Import(), FailsWith("cut short"));
  EXPECT_THAT(Section().Function(0x1000, 8, {kDefCfa, 40, 8}).Import(),
              FailsWith("general register"));
  EXPECT_THAT(Section().Function(0x1000, 8, {kRegister, 16, 20}).Import(),
              FailsWith("general register"));
  EXPECT_THAT(Section(0x3b).Function(0x1000, 8, {}).Import(), FailsWith("pointer encoding"));
}

TEST(EhFrame, DamagedSectionsGiveAnErrorOrATableWithinTheCode) {
  std::mt19937 random(1);
  const Bytes whole =
      Section().Function(0x1000, 0x20, kTwoEpilogues).Function(0x1020, 0x20, kTwoEpilogues).bytes;
  int errors = 0;
  for (int i = 0; i < 30'000; ++i) {
    Bytes damaged(whole.begin(),
                  whole.end() - static_cast<int>(random() % 4 == 0 ? random() % 60 : 0));
    for (int j = 0; j < 3; ++j) damaged[random() % damaged.size()] = static_cast<uint8_t>(random());
    const Result<ImportedRules> imported = ImportEhFrame(damaged, kSection, kCode);
    if (!imported.ok()) {
      ++errors;
    } else if (const size_t rows = imported->rules.row_count(); rows > 0) {
      ASSERT_LT(Raw(imported->rules.row(rows - 1).start), kCode.size);
    }
  }
  EXPECT_GT(errors, 1000);
}

}  // namespace
}  // namespace vmp
