// Compares imported rules with RtlVirtualUnwind, at every instruction of real DLLs. The variable
// MORE_DLLS may name further ones, with semicolons between them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <map>
#include <ranges>

#include "codemap/infer/infer.h"
#include "codemap/layouts.h"
#include "codemap/machine/instruction_decoder.h"
#include "codemap/pdata/export.h"
#include "codemap/pdata/import.h"
#include "codemap/pdata/prologue.h"
#include "tests/windows/support.h"
#include "vm_profiler/images/pe/pe_code.h"
#include "vm_profiler/walk/step.h"

namespace vmp::test {
namespace {

using internal::PeCode;
using machine::Instruction;
using pdata::RuntimeFunction;
using pdata::Rva;

// Each word of this stack holds its own address, so an unwound register shows where it was read.
// The system is not given a stack pointer and a frame pointer that disagree.
class Unwinders {
 public:
  Unwinders() {
    for (uintptr_t& word : stack_) word = Address::Of(&word).value();
  }

  Context ContextAt(Address pc, int64_t frame_pointer_above = 4096) {
    saved_ = {.Rip = pc.value()};
    std::fill(&saved_.Rax, &saved_.Rip, Address::Of(&stack_[512]).value() + frame_pointer_above);
    saved_.Rsp = Address::Of(&stack_[512]).value();
    return ContextFromSignal(&saved_);
  }

  // For the last context.
  std::string BySystem(Address base, RuntimeFunction function) {
    CONTEXT unwound = saved_;
    void* data = nullptr;
    DWORD64 frame = 0;
    RtlVirtualUnwind(UNW_FLAG_NHANDLER, base.value(), unwound.Rip,
                     reinterpret_cast<RUNTIME_FUNCTION*>(&function), &unwound, &data, &frame,
                     nullptr);
    return Text(ContextFromSignal(&unwound).registers);
  }

  std::string ByRule(const UnwindRule& rule) {
    internal::LocalMemory memory({Address::Of(stack_.data()), stack_.size() * kWordSize});
    Registers registers = ContextFromSignal(&saved_).registers;
    internal::StepUnpacked(rule, {}, internal::StackMemory(memory, {Address(), UINTPTR_MAX}),
                           registers);
    return Text(registers);
  }

 private:
  std::string Text(const Registers& registers) const {
    const auto place = [this](Address value) { return ' ' + ToHex(value - Address(saved_.Rsp)); };
    std::string text = "pc" + place(registers.pc()) + " sp" + place(registers.sp());
    for (const Register reg : cpu::kCalleeSaved)
      text += place(registers.Get(reg).value_or(Address()));
    return text;
  }

  std::vector<uintptr_t> stack_ = std::vector<uintptr_t>(size_t{1} << 20);
  CONTEXT saved_{};
};

struct Tallies {
  void Count(const std::string& kind, const std::function<std::string()>& example = {}) {
    if (counts[kind]++ < 3 && example) examples += kind + ": " + example() + '\n';
  }

  std::map<std::string, int64_t> counts;
  std::string examples;
};

class LoadedDll {
 public:
  explicit LoadedDll(const std::string& name)
      : base_(Address::Of(
            LoadLibraryExW(internal::Widen(name).c_str(), nullptr, DONT_RESOLVE_DLL_REFERENCES))),
        headers_(internal::PeHeaders::Read(internal::SteadyMemory(), base_)
                     .value_or(internal::PeHeaders{})),
        code_(headers_, {base_.As<const uint8_t>(), headers_.nt.OptionalHeader.SizeOfImage},
              PeCode::Layout::kLoaded) {}

  Address base() const { return base_; }
  const PeCode& code() const { return code_; }

  std::span<const RuntimeFunction> functions() const {
    const IMAGE_DATA_DIRECTORY table = headers_.directory(IMAGE_DIRECTORY_ENTRY_EXCEPTION);
    return {(base_ + table.VirtualAddress).As<const RuntimeFunction>(),
            table.Size / sizeof(RuntimeFunction)};
  }

  // It ends at the first bytes that are not code, such as a jump table.
  std::vector<Instruction> InstructionsOf(RuntimeFunction function) const {
    const std::span bytes = code_.View(function.begin, function.size());
    std::vector<Instruction> all;
    for (uint32_t offset = 0; offset < bytes.size(); offset = all.back().end()) {
      const auto in = machine::Decode(bytes, base_ + Raw(function.begin), offset);
      if (!in || in->is_implausible || IsJumpTable(function.begin + offset)) break;
      all.push_back(*in);
    }
    return all;
  }

 private:
  // MSVC puts a switch's table after the function's code, as aligned addresses within the image.
  bool IsJumpTable(Rva at) const {
    constexpr int64_t kNear = 32 << 10;
    const auto is_near = [at](int64_t word) {
      return word > kNear && std::abs(word - Raw(at)) < kNear;
    };
    return Raw(at) % 4 == 0 &&
           std::ranges::all_of(std::span((base_ + Raw(at)).As<const uint32_t>(), 2), is_near);
  }

  const Address base_;
  const internal::PeHeaders headers_;
  const PeCode code_;
};

std::vector<std::string> Dlls() {
  std::vector<std::string> names = {"ntdll.dll", "kernelbase.dll", "ucrtbase.dll", "user32.dll"};
  const char* more = std::getenv("MORE_DLLS");
  for (const auto name : std::views::split(std::string_view(more != nullptr ? more : ""), ';'))
    names.emplace_back(name.begin(), name.end());
  return names;
}

// The frame pointer is where the prologue would have put it, had the stack pointer not moved since.
int64_t FramePointerAbove(const pdata::BuiltFrame& frame) {
  if (frame.rule.cfa.base == cpu::kStackPointer) return 4096;
  return frame.allocated_bytes + static_cast<int64_t>(frame.push_count + 1) * kWordSize -
         frame.rule.cfa.offset;
}

// Whether the code from an instruction on is pops and then `last`, and the rule frees just those.
bool IsRightForPopsAnd(Instruction::Op last, std::span<const Instruction> rest,
                       const UnwindRule& rule) {
  const auto next = std::ranges::find_if(
      rest, [](const Instruction& in) { return in.op != Instruction::Op::kPop; });
  return next != rest.end() && next->op == last && rule.cfa.base == cpu::kStackPointer &&
         rule.cfa.offset == (next - rest.begin() + 1) * kWordSize;
}

void Compare(const LoadedDll& dll, RuntimeFunction function, Unwinders& unwinders,
             Tallies& tallies) {
  const UnwindTable table = pdata::ImportFunction(dll.code(), function);
  const std::vector<Instruction> all = dll.InstructionsOf(function);
  for (size_t i = 0; i < all.size(); ++i) {
    const Instruction& in = all[i];
    const Rva at = function.begin + in.offset;
    const std::optional<UnwindRule> rule = table.RuleAt(CodeOffset{in.offset});
    const std::optional<pdata::BuiltFrame> frame = pdata::ReadFrame(dll.code(), function, at);
    const auto where = [&] { return ToHex(Raw(at)) + ' ' + (rule ? ToString(*rule) : "no rule"); };
    if (!rule || !frame || rule != pdata::ReadRule(dll.code(), function, at)) {
      tallies.Count("wrong", where);
      continue;
    }
    if (frame->rule.cfa.offset > 1 << 20) continue;  // It would not fit the test's stack.
    tallies.Count("instructions");
    if (frame->entry != function.begin) tallies.Count("chained");
    if (*rule != frame->rule) tallies.Count("in epilogues");
    if (in.op == Instruction::Op::kCall && table.RuleAt(CodeOffset{in.end() - 1}) != rule)
      tallies.Count("wrong", where);

    unwinders.ContextAt(dll.base() + Raw(at), FramePointerAbove(*frame));
    const std::string systems = unwinders.BySystem(dll.base(), function);
    const std::string ours = unwinders.ByRule(*rule);
    if (ours == systems) continue;
    // At the instruction that frees the frame, a register that has been reloaded is also still in
    // its slot. The system reads the one, and we the other. Likewise, Wine makes up a machine frame
    // in a function that then returns in the usual way.
    const size_t links = ours.find(' ', ours.find(" sp ") + 4);
    if (in.Writes(cpu::kStackPointer) && *rule == frame->rule &&
        (rule->signal_frame || ours.compare(0, links, systems, 0, links) == 0))
      continue;
    const std::span rest = std::span(all).subspan(i);
    const bool is_missed = IsRightForPopsAnd(Instruction::Op::kJump, rest, *rule) ||
                           IsRightForPopsAnd(Instruction::Op::kReturn, rest, *rule);
    tallies.Count(is_missed ? "in epilogues that Wine misses" : "wrong", [&] {
      return where().append(": ").append(ours).append(", not ").append(systems);
    });
  }
}

// Wine's unwinder sees no epilogue in a tail call, or in an early return that MSVC has put within
// the prologue. There the rule is checked against the instructions that are left.
TEST(Pdata, AgreesWithTheSystemAtEveryInstructionButInEpiloguesThatItMisses) {
  Unwinders unwinders;
  for (const std::string& name : Dlls()) {
    const LoadedDll dll(name);
    Tallies tallies;
    for (const RuntimeFunction function : dll.functions())
      Compare(dll, function, unwinders, tallies);
    std::cout << name << ": " << testing::PrintToString(tallies.counts) << '\n';
    EXPECT_GT(tallies.counts["instructions"], 10'000);
    EXPECT_GT(tallies.counts["in epilogues"], 500);
    EXPECT_EQ(tallies.counts["wrong"], 0) << name << '\n' << tallies.examples;
  }
}

// Inference knows nothing of unwind codes, so each of the two checks the other.
TEST(Pdata, InferenceAgreesAt99Point9PercentOfInstructions) {
  for (const std::string& name : Dlls()) {
    const LoadedDll dll(name);
    Tallies tallies;
    size_t instructions = 0;
    size_t unsure = 0;
    for (const RuntimeFunction function : dll.functions()) {
      // A chained entry is only a piece of a function, and inference needs the whole.
      if (dll.code().EntryOf(function.begin) != function.begin) continue;
      const UnwindTable table = pdata::ImportFunction(dll.code(), function);
      const auto checked = InferRules(dll.code().View(function.begin, function.size()),
                                      dll.base() + Raw(function.begin), {.supplied = table});
      if (!checked.ok()) continue;
      instructions += checked->instructions;
      unsure += checked->unsure_instructions;
      for (const CodeOffset offset : checked->corrected) {
        tallies.Count("corrected", [&] {
          return ToHex(Raw(function.begin) + Raw(offset)) + ' ' +
                 ToString(table.RuleAt(offset).value_or(UnwindRule())) + ", not " +
                 ToString(checked->rules.RuleAt(offset).value_or(UnwindRule()));
        });
      }
    }
    std::cout << name << ": " << tallies.counts["corrected"] << " of " << instructions
              << " corrected, " << unsure << " unsure\n";
    EXPECT_LE(tallies.counts["corrected"], instructions / 1000) << name << '\n' << tallies.examples;
    EXPECT_LE(unsure, instructions / 100) << name;
  }
}

// Code and unwind data in one buffer, as a JIT would have them.
class HandBuilt : public testing::Test, public pdata::ImageBytes {
 public:
  bool Read(Rva from, std::span<uint8_t> to) const override {
    if (Raw(from) + to.size() > bytes_.size()) return false;
    std::ranges::copy_n(bytes_.begin() + Raw(from), std::ssize(to), to.begin());
    return true;
  }

 protected:
  using Bytes = std::vector<uint8_t>;

  Rva Put(const Bytes& bytes) {
    const auto at = static_cast<Rva>(bytes_.size());
    bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
    bytes_.resize((bytes_.size() + 3) / 4 * 4, 0xcc);
    return at;
  }

  RuntimeFunction PutFunction(const Bytes& code, const Bytes& info) {
    const Rva begin = Put(code);
    return {begin, begin + code.size(), Put(info)};
  }

  static Bytes Chained(Bytes info, RuntimeFunction to) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(&to);
    info.insert(info.end(), bytes, bytes + sizeof to);
    return info;
  }

  std::string RuleAt(RuntimeFunction function, uint32_t offset) const {
    const auto rule = pdata::ImportFunction(*this, function).RuleAt(CodeOffset{offset});
    EXPECT_EQ(rule, pdata::ReadRule(*this, function, function.begin + offset));
    return rule ? ToString(*rule) : "none";
  }

  // push rbx; sub rsp, 32
  const Bytes prologue_ = {0x53, 0x48, 0x83, 0xec, 0x20};
  const Bytes info_ = {1, 5, 2, 0, 5, 0x32, 1, 0x30};
  const std::string body_ = "cfa=rsp+48 ra=[cfa-8] rbx=[cfa-16]";
  Bytes bytes_ = Bytes(4, 0xcc);
};

TEST_F(HandBuilt, AChainedPartHasItsOwnSavesAndItsParentsFrame) {
  const RuntimeFunction first = PutFunction(prologue_, info_);
  // mov [rsp + 48], rsi, which is in the home space; nop
  const RuntimeFunction second = PutFunction({0x48, 0x89, 0x74, 0x24, 0x30, 0x90},
                                             Chained({0x21, 5, 2, 0, 5, 0x64, 6, 0}, first));
  EXPECT_EQ(RuleAt(second, 0), body_);
  EXPECT_EQ(RuleAt(second, 5), body_ + " rsi=[cfa]");
  EXPECT_EQ(pdata::ReadFrame(*this, second, second.begin).value_or(pdata::BuiltFrame()).entry,
            first.begin);

  RuntimeFunction indirect = PutFunction({0x90}, Chained({}, first));
  indirect.unwind_info = indirect.unwind_info + 1;
  EXPECT_EQ(RuleAt(indirect, 0), body_);
}

TEST_F(HandBuilt, ATailCallIsAnEpilogueAndAJumpToAColdPartIsNot) {
  Bytes code = prologue_;
  // jne +0x5b, whose last byte looks like pop rbx; jmp; add rsp, 32; pop rbx; jmp
  code.insert(code.end(),
              {0x75, 0x5b, 0xe9, 0, 1, 0, 0, 0x48, 0x83, 0xc4, 0x20, 0x5b, 0xe9, 0, 1, 0, 0});
  const RuntimeFunction function = PutFunction(code, info_);
  EXPECT_EQ(RuleAt(function, 7), body_);
  EXPECT_EQ(RuleAt(function, 12), body_);
  EXPECT_EQ(RuleAt(function, 16), "cfa=rsp+16 ra=[cfa-8] rbx=[cfa-16]");
  EXPECT_EQ(RuleAt(function, 17), "cfa=rsp+8 ra=[cfa-8]");
}

TEST_F(HandBuilt, ACallWhoseLastByteLooksLikeAReturnIsInTheBody) {
  Bytes code = prologue_;
  code.insert(code.end(), {0xe8, 0, 0, 0, 0xc3, 0x90});
  EXPECT_EQ(RuleAt(PutFunction(code, info_), 9), body_);
}

TEST_F(HandBuilt, VersionTwoAndMachineFramesAreRead) {
  Bytes code = prologue_;
  code.push_back(0x90);
  EXPECT_EQ(RuleAt(PutFunction(code, {2, 5, 4, 0, 2, 0x16, 0, 6, 5, 0x32, 1, 0x30}), 5), body_);
  const RuntimeFunction handler = PutFunction({0x90}, {1, 0, 2, 0, 0, 0x12, 0, 0x0a});
  EXPECT_THAT(RuleAt(handler, 0), testing::StartsWith("cfa=rsp+56 ra=[cfa-40] rsp=[cfa-16]"));
  EXPECT_TRUE(pdata::ReadRule(*this, handler, handler.begin).value_or(UnwindRule()).signal_frame);
}

TEST_F(HandBuilt, DamagedDataGivesNoRule) {
  EXPECT_EQ(RuleAt(PutFunction({0x90}, {3, 0, 0, 0}), 0), "none") << "an unknown version";
  EXPECT_EQ(RuleAt(PutFunction({0x90}, {1, 0, 2, 0, 0, 0x0f, 0, 0}), 0), "none")
      << "an unknown code";
  EXPECT_EQ(RuleAt(PutFunction({0x90}, {1, 0, 1, 0, 0, 0x01, 0, 0}), 0), "none") << "half a code";
  EXPECT_EQ(RuleAt(PutFunction({0x90}, {1, 0, 200, 0}), 0), "none") << "codes past the end";
  RuntimeFunction loop{Put({0x90})};
  loop = {loop.begin, loop.begin + 1, static_cast<Rva>(bytes_.size())};
  Put(Chained({0x21, 0, 0, 0}, loop));
  EXPECT_EQ(RuleAt(loop, 0), "none") << "a chain that loops";
}

TEST_F(HandBuilt, TheSystemStepsByAnExportedRuleAsTheWalkerDoes) {
  Layout rules = layouts::EntryFrame();
  rules.push_back(layouts::FixedSizeFrame(100'000)[1].With(Register::kRdi, Location::AtCfa(8)));
  rules.push_back({Cfa::At(Register::kR13, 80), Location::AtCfa(-8)});
  Unwinders unwinders;
  for (const UnwindRule& rule : rules) {
    const Bytes code = {0x90, 0x90};
    const auto [functions, problem] =
        pdata::ExportTable(UnwindTableBuilder().Add({}, rule).Build().value(), code);
    ASSERT_EQ(functions.size(), 1) << ToString(rule) << ": " << problem;
    const RuntimeFunction function = PutFunction(code, functions[0].unwind_info);
    unwinders.ContextAt(Address::Of(&bytes_[Raw(function.begin)]));
    EXPECT_EQ(unwinders.BySystem(Address::Of(bytes_.data()), function), unwinders.ByRule(rule))
        << ToString(rule);
  }
}

TEST_F(HandBuilt, ExportSaysWhatTheSystemCannotFollow) {
  const auto problem_of = [](const Layout& layout, const std::vector<CodeOffset>& starts) {
    return std::string(
        pdata::ExportTable(UnwindTableBuilder().Add(layout, starts).Build().value(), Bytes(8, 0x90))
            .problem);
  };
  const UnwindRule far_save =
      layouts::FramePointerBody().With(Register::kRbx, Location::AtCfa(-1000));
  EXPECT_THAT(problem_of({far_save}, {CodeOffset{0}}), testing::HasSubstr("cannot express"));
  EXPECT_THAT(
      problem_of({layouts::AtEntry(8), layouts::AtEntry(24)}, {CodeOffset{0}, CodeOffset{4}}),
      testing::HasSubstr("tail call"));
  EXPECT_EQ(problem_of({layouts::FramePointerBody(16)}, {CodeOffset{0}}), "");
}

}  // namespace
}  // namespace vmp::test
