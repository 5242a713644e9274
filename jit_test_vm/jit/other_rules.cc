#include "jit_test_vm/jit/other_rules.h"

#include "codemap/infer/infer.h"
#include "jit_test_vm/jit/emitter.h"

namespace jit_test_vm {
namespace {

vmp::Result<vmp::UnwindTable> Inferred(std::span<const uint8_t> code, const vmp::Region& region) {
  vmp::InferOptions options;
  // This stub is not entered by a call, so inference has to be told the rule at its entry.
  if (region.function.name == kPendingTailCallName)
    options.entries = {{{}, vmp::layouts::TailCallShuffle(Links(), 0)[0]}};
  const vmp::Result<vmp::InferredRules> inferred =
      vmp::InferRules(code, region.range.start, options);
  if (!inferred.ok()) return inferred.error();
  return inferred->rules;
}

// Makes the CFA wrong by one word in the first two rows of a function, for the verifier to find.
vmp::Result<vmp::UnwindTable> Corrupted(const vmp::Region& region) {
  vmp::UnwindTableBuilder builder;
  for (size_t i = 0; i < region.rules.row_count(); ++i) {
    auto [start, rule] = region.rules.row(i);
    if (rule && i < 2 && region.tier != vmp::Tier::kStub) rule->cfa.offset += vmp::kWordSize;
    rule ? builder.Add(start, *rule) : builder.AddGap(start);
  }
  return builder.Build();
}

}  // namespace

vmp::Status ReplaceRules(Rules kind, std::span<const uint8_t> code, vmp::Region& region) {
  if (kind == Rules::kEmitted) return {};
  vmp::Result<vmp::UnwindTable> rules =
      kind == Rules::kInferred ? Inferred(code, region) : Corrupted(region);
  if (!rules.ok()) return rules.error();
  region.rules = std::move(rules).value();
  return {};
}

}  // namespace jit_test_vm
