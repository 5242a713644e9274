#include "jit_test_vm/jit/frame.h"

#include <algorithm>
#include <numeric>

namespace jit_test_vm {
namespace {

using namespace x86::regs;

class BaselineFrame final : public Frame {
 public:
  BaselineFrame(Emitter& a, size_t register_count, size_t parameter_count)
      : a_(a), register_count_(register_count), parameter_count_(parameter_count) {}

  void EmitPrologue() override {
    a_.push(rbp);
    a_.mov(rbp, rsp);
    a_.sub(rsp, Words(register_count_));
  }

  void EmitEpilogue() override { a_.leave(); }

  void EmitLoadLinks() override {
    a_.mov(kReturnAddress, x86::qword_ptr(rbp, Words(1)));
    a_.mov(kCallersFp, x86::qword_ptr(rbp));
    a_.lea(kCallersSp, Parameter(parameter_count_));
  }

  asmjit::Operand Home(Reg reg) const override { return x86::qword_ptr(rbp, -Words(reg + 1)); }
  x86::Mem Parameter(size_t index) const override { return x86::qword_ptr(rbp, Words(2 + index)); }

 private:
  Emitter& a_;
  size_t register_count_;
  size_t parameter_count_;
};

// From the top: arguments, return address, saved registers, slots.
class OptimizedFrame final : public Frame {
 public:
  OptimizedFrame(Emitter& a, const Plan& plan, size_t parameter_count)
      : a_(a),
        rank_(RankByUse(plan)),
        parameter_count_(parameter_count),
        saved_count_(std::min(plan.register_count, kMachineRegisters.size())),
        slot_count_(plan.register_count - saved_count_) {}

  void EmitPrologue() override {
    for (size_t i = 0; i < saved_count_; ++i) a_.push(kMachineRegisters[i]);
    if (slot_count_ > 0) a_.sub(rsp, Words(slot_count_));
  }

  void EmitEpilogue() override {
    if (slot_count_ > 0) a_.add(rsp, Words(slot_count_));
    for (size_t i = saved_count_; i-- > 0;) a_.pop(kMachineRegisters[i]);
  }

  void EmitLoadLinks() override {
    const size_t return_slot = slot_count_ + saved_count_;
    for (size_t i = 1; i < saved_count_; ++i)
      a_.mov(kMachineRegisters[i], Word(return_slot - 1 - i));
    a_.mov(kReturnAddress, Word(return_slot));
    a_.mov(kCallersFp, Word(return_slot - 1));
    a_.lea(kCallersSp, Parameter(parameter_count_));
  }

  asmjit::Operand Home(Reg reg) const override {
    if (rank_[reg] < saved_count_) return kMachineRegisters[rank_[reg]];
    return Word(rank_[reg] - saved_count_);
  }

  x86::Mem Parameter(size_t index) const override {
    return Word(slot_count_ + saved_count_ + 1 + index);
  }

 private:
  // Every function has at least one register, so rbp is always saved, and first.
  static constexpr std::array kMachineRegisters = {rbp, rbx, r12, r13, r14};

  static std::vector<size_t> RankByUse(const Plan& plan) {
    std::vector<size_t> uses(plan.register_count + 1);  // A call with no arguments names one more.
    for (const Plan::Step& step : plan.steps) {
      for (const Reg reg : {step.instruction.a, step.instruction.b, step.instruction.c})
        ++uses[reg];
    }
    std::vector<size_t> busiest(plan.register_count);
    std::iota(busiest.begin(), busiest.end(), 0);
    std::ranges::stable_sort(busiest, std::greater(), [&uses](size_t reg) { return uses[reg]; });
    std::vector<size_t> rank(busiest.size());
    for (size_t i = 0; i < busiest.size(); ++i) rank[busiest[i]] = i;
    return rank;
  }

  x86::Mem Word(size_t index) const { return x86::qword_ptr(rsp, Words(pushed_words + index)); }

  Emitter& a_;
  std::vector<size_t> rank_;
  size_t parameter_count_;
  size_t saved_count_;
  size_t slot_count_;
};

}  // namespace

std::unique_ptr<Frame> Frame::Baseline(Emitter& a, const Plan& plan, size_t parameter_count) {
  return std::make_unique<BaselineFrame>(a, plan.register_count, parameter_count);
}

std::unique_ptr<Frame> Frame::Optimized(Emitter& a, const Plan& plan, size_t parameter_count) {
  return std::make_unique<OptimizedFrame>(a, plan, parameter_count);
}

}  // namespace jit_test_vm
