// Where a chain's frames go among hand-built machine frames.
#include <gtest/gtest.h>

#include "vm_profiler/chain/failure_notes.h"
#include "vm_profiler/walk/chain_merger.h"
#include "vm_profiler/walk/frame_writer.h"

namespace vmp::internal {
namespace {

// Machine frames are capital letters, 0x100 bytes apart, and '/' is a gap. The stack crosses a
// multiple of 4 GiB, where its marks wrap around.
Address StackPointerOf(char letter) {
  return Address(0x7f00'0000'0000 - 0x200) + (letter - 'A') * 0x100;
}

struct Merge {
  Merge(std::string_view machine, WalkEnd end = WalkEnd::kRoot, size_t room = 32)
      : frames(room), walk{0, end, end == WalkEnd::kRoot} {
    Frame::Link link = Frame::Link::kExact;
    for (const char letter : machine) {
      if (letter == '/') {
        link = Frame::Link::kGap;
        walk.complete = false;
        continue;
      }
      frames[walk.frame_count++] = {.address = Address(static_cast<uintptr_t>(letter)),
                                    .kind = Frame::Kind::kCaller,
                                    .link = std::exchange(link, Frame::Link::kExact),
                                    .stack_mark = MarkOf(StackPointerOf(letter))};
    }
  }

  // Script frames are small letters. A capital is a hidden frame that lies in that machine frame.
  // Returns the merged frames, and how the walk ends if it is incomplete.
  std::string With(std::string_view chain, ChainEnd end = ChainEnd::kWhole) {
    ChainMerger merger(frames, walk);
    for (const char letter : chain) {
      merger.Add(letter >= 'a'
                     ? ChainedFrame{PlaceIdFrom(1000), Address(static_cast<uintptr_t>(letter))}
                     : ChainedFrame{.stack_address = StackPointerOf(letter) + 0xf8});
    }
    if (end == ChainEnd::kBroken) merger.Add({NoteOfFailure(ChainField::kNext)});
    merger.EndChain(end);
    walk = merger.result();
    std::string text;
    for (const Frame& frame : std::span(frames).first(walk.frame_count)) {
      if (frame.link == Frame::Link::kGap) text += '/';
      const std::string failed(FailedExpression(frame.location.region));
      text += failed.empty() ? std::string(1, static_cast<char>(frame.address.value()))
                             : '(' + failed + ')';
    }
    return walk.complete ? text : text + ' ' + std::string(ToString(walk.end));
  }

  std::vector<Frame> frames;
  WalkResult walk;
};

TEST(ChainMerger, FramesGoJustBeforeTheMachineFrameThatRunsThem) {
  EXPECT_EQ(Merge("ABCDE").With("abBcD"), "AabBCcDE");
  EXPECT_EQ(Merge("ABCDE").With("aAbABcC"), "abABcCDE");
  EXPECT_EQ(Merge("ABCDE").With(""), "ABCDE");
}

TEST(ChainMerger, TwoChainsInterleave) {
  Merge merge("ABCDE");
  merge.With("aAbC");
  EXPECT_EQ(merge.With("xByD"), "aAxBbCyDE");
}

TEST(ChainMerger, ScriptFramesOutliveLostMachineFrames) {
  EXPECT_EQ(Merge("AB", WalkEnd::kUnknownCode).With("aAbcDeF"), "aAB/bc/e unknown code");
  EXPECT_EQ(Merge("AB/EF").With("aCbE"), "AB/a/bEF root");
  EXPECT_EQ(Merge("AB/EF").With("aCbC"), "AB/ab/EF root");
}

TEST(ChainMerger, FramesThatCannotBePlacedAreLeftOutAndNoted) {
  EXPECT_EQ(Merge("BCD").With("aA"), "BCD(stack_address) broken frame chain");
  EXPECT_EQ(Merge("ABCD").With("aCbA"), "ABaCD(stack_address) broken frame chain");
  EXPECT_EQ(Merge("ABC").With("aAb"), "aABC(stack_address) broken frame chain");
  EXPECT_EQ(Merge("ABC").With("aAb", ChainEnd::kBroken), "aABC(next) broken frame chain");
}

TEST(ChainMerger, AChainThatIsCutKeepsItsNewestFrames) {
  EXPECT_EQ(Merge("ABC").With("abc", ChainEnd::kTooLong), "A/abc too deep");
  EXPECT_EQ(Merge("ABC").With("aBbc", ChainEnd::kCopyEnded), "Aa/bc stack copy ended");
}

TEST(ChainMerger, InABufferOfAnySizeTheFramesAreTheNewestOfTheTrueOnes) {
  const std::string machine = "ABCDEFGHIJKLMNOP";
  const std::string truth = "AabcdefBCgDEFGHIJKLMNhijOP";
  for (size_t room = 1; room <= truth.size(); ++room) {
    const bool fits = room >= machine.size();
    const std::string merged =
        Merge(machine.substr(0, room), fits ? WalkEnd::kRoot : WalkEnd::kTooDeep, room)
            .With("abcdefBgDhijO");
    const std::string frames = merged.substr(0, merged.find(' '));
    EXPECT_TRUE(truth.starts_with(frames)) << merged;
    EXPECT_EQ(merged.substr(frames.size()), room < truth.size() ? " too deep" : "") << room;
    EXPECT_GE(frames.size(), room / 4) << merged;
  }
}

}  // namespace
}  // namespace vmp::internal
