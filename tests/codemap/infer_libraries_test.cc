// Compares inferred rules with the compiler's, at every instruction of two real libraries.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "codemap/infer/infer.h"
#include "codemap/layouts.h"
#include "tests/support/compiled_functions.h"
#include "vm_profiler/verify/instruction.h"

namespace vmp::test {
namespace {

// Between a register's save and its first use, and after it is restored, both places are right. So
// are both bases for the CFA, while the frame pointer points at its saved value.
bool Agree(const UnwindRule& compilers, const UnwindRule& inferred) {
  const auto agree = [](Location a, Location b, Location in_register) {
    return a == b || (a == in_register && b.kind == Location::Kind::kAtCfa) ||
           (b == in_register && a.kind == Location::Kind::kAtCfa);
  };
  const Location record = compilers[cpu::kFramePointer];
  // Only on a CPU with a link register does the compiler give the CFA by the stack pointer in a
  // function that has a frame pointer.
  const bool is_through_record = cpu::kLinkRegister && record.kind == Location::Kind::kAtCfa &&
                                 inferred.cfa == Cfa::At(cpu::kFramePointer, -record.offset);
  const Location link =
      cpu::kLinkRegister ? layouts::AtEntry().return_address : Location::Unchanged();
  return (compilers.cfa == inferred.cfa || is_through_record) &&
         agree(compilers.return_address, inferred.return_address, link) &&
         compilers[cpu::kStackPointer] == inferred[cpu::kStackPointer] &&
         std::ranges::all_of(cpu::kCalleeSaved, [&](Register reg) {
           return agree(compilers[reg], inferred[reg], Location::Unchanged());
         });
}

struct Score {
  void Add(const CompiledFunction& function) {
    // A function's cold part is entered with its frame built, so inference is told that one rule.
    // It sees none of the compiler's others.
    InferOptions options;
    const std::optional<UnwindRule> first = function.rules.RuleAt({});
    if (first && first != layouts::AtEntry()) options.entries = {{{}, *first}};
    const auto inferred = InferRules(function.code, Address::Of(function.code.data()), options);

    for (size_t offset = 0; offset < function.code.size();) {
      const auto at = static_cast<CodeOffset>(offset);
      offset += std::max<size_t>(1, internal::InstructionSize(function.code.subspan(offset)));
      const std::optional<UnwindRule> expected = function.rules.RuleAt(at);
      // The linker writes the PLT's rule, as an expression that cannot be compared by its form.
      if (!expected || expected->cfa.kind == Cfa::Kind::kExpression) continue;
      const std::optional<UnwindRule> actual =
          inferred.ok() ? inferred->rules.RuleAt(at) : std::nullopt;
      ++instructions;
      if (actual && Agree(*expected, *actual)) continue;
      ++(actual ? different : unsure);
      auto& [count, example] = misses[function.file_address];
      if (count++ == 0)
        example = ToHex(function.file_address + Raw(at)) + ": " + ToString(*expected) + ", not " +
                  (actual ? ToString(*actual) : "unsure");
    }
  }

  std::string WorstFunctions() const {
    std::multimap<int, std::string, std::greater<>> worst;
    for (const auto& [address, miss] : misses) worst.insert(miss);
    std::string text;
    for (auto next = worst.begin(); next != worst.end() && text.size() < 1000; ++next)
      text += std::to_string(next->first) + " from " + next->second + '\n';
    return text;
  }

  int64_t instructions = 0, unsure = 0, different = 0;
  std::map<uint64_t, std::pair<int, std::string>> misses;
};

TEST(InferLibraries, AgreesWithTheCompilerAt99PercentOfInstructions) {
  for (const char* library : {"/libc.so", "/libstdc++.so"}) {
    Score score;
    for (const CompiledFunction& function : FunctionsOf(library)) score.Add(function);
    std::cout << library << ": " << score.instructions << " instructions, " << score.unsure
              << " unsure, " << score.different << " different\n";
    EXPECT_GT(score.instructions, 100'000);
    EXPECT_LE(score.unsure + score.different, score.instructions / 100) << score.WorstFunctions();
  }
}

TEST(InferLibraries, RightRulesAreSeldomCorrected) {
  size_t instructions = 0;
  size_t corrected = 0;
  for (const CompiledFunction& function : FunctionsOf("/libstdc++.so")) {
    const InferredRules checked =
        InferRules(function.code, Address::Of(function.code.data()), {.supplied = function.rules})
            .value();
    instructions += checked.instructions;
    corrected += checked.corrected.size();
  }
  std::cout << corrected << " of " << instructions << " corrected\n";
  EXPECT_LT(corrected, instructions / 1000);
}

}  // namespace
}  // namespace vmp::test
