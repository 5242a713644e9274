#include "vm_profiler/chain/chain_reader.h"

#include <bit>
#include <utility>

#include "vm_profiler/chain/evaluator.h"
#include "vm_profiler/chain/failure_notes.h"

namespace vmp::internal {
namespace {

using enum ChainField;

// Anything else stands for no line, such as the -1 of many VMs.
uint32_t AsLine(std::optional<uint64_t> value) {
  return value.value_or(0) <= INT32_MAX ? static_cast<uint32_t>(value.value_or(0)) : 0;
}

class ChainReader {
 public:
  ChainReader(const ChainProgram& program, const StoppedThread& thread, PlaceStore& places)
      : program_(program), places_(places), evaluator_(program, thread.registers, thread.memory) {
    evaluator_.Set(ChainVariable::kThreadPointer, thread.thread_pointer.value());
    evaluator_.Set(ChainVariable::kPc, thread.registers.pc().value());
  }

  ChainEnd ReadInto(ChainSink& sink) {
    uint64_t landmark = 0;  // Finds a cycle by Brent's method.
    std::optional<uint64_t> frame = Evaluate(kHead);
    for (size_t count = 1; frame != 0; ++count) {
      if (!frame || frame == landmark) return Break(sink);
      if (count > kMostChainedFrames) return ChainEnd::kTooLong;
      if (std::has_single_bit(count)) landmark = *frame;
      evaluator_.Set(ChainVariable::kFrame, *frame);
      ChainedFrame read;
      if (!ReadFrame(read)) return Break(sink);
      if (read.place != RegionId::kNone || read.stack_address != Address()) sink.Add(read);
      frame = Evaluate(kNext);
    }
    return ChainEnd::kWhole;
  }

 private:
  [[gnu::always_inline]] std::optional<uint64_t> Evaluate(ChainField field, auto&... text) {
    last_evaluated_ = field;
    return evaluator_.Evaluate(field, text...);
  }

  ChainEnd Break(ChainSink& sink) const {
    sink.Add({NoteOfFailure(last_evaluated_)});
    return ChainEnd::kBroken;
  }

  bool ReadFrame(ChainedFrame& frame) {
    const std::optional<uint64_t> function = Evaluate(kFunction);
    if (!function) return false;
    evaluator_.Set(ChainVariable::kFunction, *function);
    if (*function != 0 && !ReadPlace(*function, frame)) return false;
    const std::optional<uint64_t> stack_address = Evaluate(kStackAddress);
    frame.stack_address = Address(stack_address.value_or(0));
    return stack_address.has_value();
  }

  bool ReadPlace(uint64_t function, ChainedFrame& frame) {
    const std::optional<uint64_t> position = Evaluate(kPosition);
    if (!position) return false;
    evaluator_.Set(ChainVariable::kPosition, *position);
    frame.position = Address(*position);
    uint64_t hash = MixIn(MixIn(program_.fingerprint, function), *position);
    auto& [met, place_met] = met_in_this_walk_[hash % met_in_this_walk_.size()];
    frame.place = place_met;
    if (std::exchange(met, hash) == hash) return true;

    const bool is_identified =
        program_.starts[Raw(kIdentity)] != 0
            ? MixInField(kIdentity, hash)
            : MixInField(kName, hash) && MixInField(kFile, hash) && MixInField(kFirstLine, hash);
    if (!is_identified) return false;

    frame.place = place_met = PlaceIdFrom(hash);
    PlaceDescription* description = places_.BeginIfNew(frame.place);
    if (description == nullptr) return true;
    const bool is_whole = Describe(*description);
    places_.End(frame.place, *description, is_whole);
    return is_whole;
  }

  [[gnu::noinline]] bool MixInField(ChainField field, uint64_t& hash) {
    ChainText text;
    const std::optional<uint64_t> value = Evaluate(field, text);
    hash = MixIn(MixIn(hash, text.hash()), value.value_or(0));
    return value.has_value();
  }

  // A function whose line cannot be found is still worth showing.
  [[gnu::noinline]] bool Describe(PlaceDescription& description) {
    const std::span<char> room = description.text;
    if (!ReadText(kName, room.first(PlaceDescription::kLongestName), description.name_size) ||
        !ReadText(kFile, room.subspan(description.name_size), description.file_size))
      return false;
    description.first_line = AsLine(Evaluate(kFirstLine));
    description.line = AsLine(Evaluate(kLine));
    return true;
  }

  bool ReadText(ChainField field, std::span<char> room, uint16_t& size) {
    ChainText text(room);
    const bool is_read = Evaluate(field, text).has_value();
    size = static_cast<uint16_t>(text.Finish());
    return is_read;
  }

  const ChainProgram& program_;
  PlaceStore& places_;
  ChainEvaluator evaluator_;
  ChainField last_evaluated_ = kHead;
  // A deep stack is a recursion through a few places, whose identity need be found only once.
  std::array<std::pair<uint64_t, RegionId>, 16> met_in_this_walk_{};
};

}  // namespace

void ReadChain(const ChainProgram& program, const StoppedThread& thread, PlaceStore& places,
               ChainSink& sink) {
  sink.EndChain(ChainReader(program, thread, places).ReadInto(sink));
}

}  // namespace vmp::internal
