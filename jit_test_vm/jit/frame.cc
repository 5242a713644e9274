#include "jit_test_vm/jit/frame.h"

#include <algorithm>
#include <numeric>

namespace jit_test_vm {
namespace {

// Loads the links from a frame record, which has the function's parameters above it.
void LoadLinks(Emitter& a, Slot record, size_t parameter_count) {
  a.Move(kReturnAddress, Slot{record.base, record.offset + Words(1)});
  a.Move(kCallersFp, record);
  a.LoadAddress(kCallersSp, Slot{record.base, record.offset + Words(2) + Padded(parameter_count)});
}

class BaselineFrame final : public Frame {
 public:
  BaselineFrame(Emitter& a, size_t register_count, size_t parameter_count)
      : a_(a), register_count_(register_count), parameter_count_(parameter_count) {}

  void EmitPrologue() override {
    a_.PushRecord();
    a_.Move(kFramePointer, kStackPointer);
    a_.ProbeStack(Padded(register_count_));
    a_.Add(kStackPointer, -Padded(register_count_));
  }

  void EmitEpilogue() override {
    a_.Move(kStackPointer, kFramePointer);
    a_.PopRecord();
  }

  void EmitLoadLinks(int32_t /*pushed_bytes*/) override {
    LoadLinks(a_, {kFramePointer}, parameter_count_);
  }

  Operand Home(Reg reg) const override { return Slot{kFramePointer, -Words(reg + 1)}; }
  Slot Parameter(size_t index) const override { return {kFramePointer, Words(2 + index)}; }

 private:
  Emitter& a_;
  size_t register_count_;
  size_t parameter_count_;
};

// From the highest address down, it holds the arguments, the frame record, the other saved
// registers and the slots.
class OptimizedFrame final : public Frame {
 public:
  OptimizedFrame(Emitter& a, const Plan& plan, size_t parameter_count)
      : a_(a),
        rank_(RankByUse(plan)),
        parameter_count_(parameter_count),
        used_(std::span(vmp::cpu::kCalleeSaved)
                  .first(std::min(plan.register_count, kMostMachineRegisters))),
        slot_bytes_(Padded(plan.register_count - used_.size())) {}

  void EmitPrologue() override {
    a_.PushRecord();
    a_.SaveRegisters(other_saved());
    a_.ProbeStack(slot_bytes_);
    a_.Add(kStackPointer, -slot_bytes_);
  }

  void EmitEpilogue() override {
    a_.Add(kStackPointer, slot_bytes_);
    a_.RestoreRegisters(other_saved());
    a_.PopRecord();
  }

  void EmitLoadLinks(int32_t pushed_bytes) override {
    for (size_t i = 0; i < other_saved().size(); ++i)
      a_.Move(other_saved()[i], AfterPushing(pushed_bytes, FromRecord(Emitter::SavedAt(i))));
    LoadLinks(a_, AfterPushing(pushed_bytes, FromRecord(0)), parameter_count_);
  }

  Operand Home(Reg reg) const override {
    if (rank_[reg] < used_.size()) return used_[rank_[reg]];
    return Slot{kStackPointer, Words(rank_[reg] - used_.size())};
  }

  Slot Parameter(size_t index) const override { return FromRecord(Words(2 + index)); }

 private:
  static constexpr size_t kMostMachineRegisters = 5;

  // The callee-saved registers that are in use, other than the frame pointer register. That one is
  // always in use, and the frame record saves it.
  std::span<const Register> other_saved() const { return used_.subspan(1); }

  static std::vector<size_t> RankByUse(const Plan& plan) {
    // A call with no arguments may name the register after the last one.
    std::vector<size_t> uses(plan.register_count + 1);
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

  Slot FromRecord(int32_t offset) const {
    return {kStackPointer, slot_bytes_ + Padded(other_saved().size()) + offset};
  }

  Emitter& a_;
  std::vector<size_t> rank_;
  size_t parameter_count_;
  std::span<const Register> used_;
  int32_t slot_bytes_;
};

}  // namespace

std::unique_ptr<Frame> Frame::Baseline(Emitter& a, const Plan& plan, size_t parameter_count) {
  return std::make_unique<BaselineFrame>(a, plan.register_count, parameter_count);
}

std::unique_ptr<Frame> Frame::Optimized(Emitter& a, const Plan& plan, size_t parameter_count) {
  return std::make_unique<OptimizedFrame>(a, plan, parameter_count);
}

}  // namespace jit_test_vm
