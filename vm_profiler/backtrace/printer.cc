#include "vm_profiler/backtrace/printer.h"

#include <charconv>

#include "vm_profiler/chain/failure_notes.h"
#include "vm_profiler/chain/own_chains.h"

namespace vmp::internal {
namespace {

// Of a very deep stack, only the two ends are of use.
constexpr size_t kNewestShown = 200;
constexpr size_t kOldestShown = 56;

}  // namespace

void BacktracePrinter::Print(const OwnWalk& walk) {
  for (size_t i = 0; i < walk.frames.size(); ++i) {
    if (i == kNewestShown && walk.frames.size() > kNewestShown + kOldestShown) {
      const size_t left_out = walk.frames.size() - kNewestShown - kOldestShown;
      Write("[");
      WriteNumber(left_out, 10);
      Write(" frames left out]\n");
      i += left_out;
      next_number_ += left_out;
    }
    const Frame& frame = walk.frames[i];
    if (frame.link == Frame::Link::kGap) PrintNote("gap");
    if (frame.link == Frame::Link::kGuessed) PrintNote("guessed");
    if (!frame.replaced) PrintFrame(frame);
  }
  if (walk.end != WalkEnd::kRoot) PrintNote(ToString(walk.end));
}

void BacktracePrinter::PrintFrame(const Frame& frame) {
  if (IsPlaceId(frame.location.region)) {
    PrintChainedFrame(frame.location.region);
    return;
  }
  const Address address = frame.address - (frame.kind == Frame::Kind::kCaller ? 1 : 0);
  const Match match = frame.location.region != RegionId::kNone ? code_.MatchAt(address) : Match();
  const bool has_own_name =
      match.region != nullptr && match.region->names_code && match.region->layer != Layer::kNative;
  if (has_own_name) {
    PrintRegionFrame(match);
  } else if (frame.kind == Frame::Kind::kInterpreted || !PrintNativeFrame(address, match)) {
    PrintLine({.name = "[unknown]", .address = frame.address.value()});
  }
}

void BacktracePrinter::PrintRegionFrame(const Match& match) {
  const SourceMap source = match.region->source();
  for (std::optional frame = source.InnermostFrameAt(match.offset); frame;
       frame = source.CallerOf(*frame)) {
    const bool is_inlined = frame->inlined_call != InlinedCallIndex::kNone;
    PrintLine({frame->name, frame->file, frame->position.line,
               is_inlined ? "inlined" : ToString(match.region->tier)});
  }
}

void BacktracePrinter::PrintChainedFrame(RegionId place) {
  if (const std::string_view expression = FailedExpression(place); !expression.empty()) {
    for (const std::string_view part :
         std::array<std::string_view, 3>{"[", expression, " failed]\n"})
      Write(part);
    return;
  }
  PlaceDescription description;
  if (!own_chains::places.load()->Copy(place, description)) {
    PrintLine({"[name lost]"});
    return;
  }
  PrintLine(
      {description.name(), description.file(), description.line, ToString(Tier::kInterpreted)});
}

void BacktracePrinter::PrintLine(const Line& line) {
  Write("#");
  WriteNumber(next_number_++, 10);
  Write(" ");
  WriteName(line.name.empty() ? "(anonymous)" : line.name);
  if (!line.file.empty()) {
    Write(" at ");
    WriteName(line.file);
    if (line.line != 0) {
      Write(":");
      WriteNumber(line.line, 10);
    }
  }
  if (!line.tier.empty()) {
    Write(" [");
    Write(line.tier);
    Write("]");
  }
  if (line.address) {
    Write(" (");
    WriteName(line.module);
    Write(line.module.empty() ? "0x" : "+0x");
    WriteNumber(*line.address, 16);
    Write(")");
  }
  Write("\n");
}

void BacktracePrinter::PrintNote(std::string_view note) {
  Write("[");
  Write(note);
  Write("]\n");
}

// A script chooses its own names, and must not be able to forge a line or control a terminal.
void BacktracePrinter::WriteName(std::string_view name) {
  for (const char& byte : name)
    Write(static_cast<uint8_t>(byte) < ' ' ? " " : std::string_view(&byte, 1));
}

void BacktracePrinter::WriteNumber(uint64_t number, int base) {
  std::array<char, 20> digits{};
  Write({digits.data(), std::to_chars(digits.begin(), digits.end(), number, base).ptr});
}

}  // namespace vmp::internal
