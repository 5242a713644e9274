#include "vm_profiler/profile/recording.h"

#include "vm_profiler/native/symbolizer.h"
#include "vm_profiler/profile/profile_builder.h"

namespace vmp::internal {

StackIndex Recording::AddStack(std::span<const SampledFrame> frames, WalkEnd end) {
  StackIndex stack = end == WalkEnd::kRoot ? StackIndex::kNone : AddNote(ToString(end));
  for (size_t i = frames.size(); i-- > 0;) {
    stack = Push(stack, PlaceOf(frames[i]));
    if (frames[i].link == Frame::Link::kGap) stack = Push(stack, PlaceOfNote("gap"));
    if (frames[i].link == Frame::Link::kGuessed) stack = Push(stack, PlaceOfNote("guessed"));
  }
  return stack;
}

StackIndex Recording::AddNote(std::string_view text) {
  return Push(StackIndex::kNone, PlaceOfNote(text));
}

Recording::PlaceIndex Recording::PlaceOf(const SampledFrame& frame) {
  const auto [entry, is_new] =
      places_by_location_.try_emplace({Raw(frame.region), Raw(frame.offset)});
  if (!is_new) return entry->second;
  if (auto module = modules_->Find(frame.region)) {
    entry->second = AddPlace(NativePlace{std::move(module), frame.offset});
  } else if (auto description = code_->Describe({frame.region, frame.offset})) {
    entry->second = AddPlace(std::move(*description));
  } else {
    entry->second = PlaceOfNote("unknown");
  }
  return entry->second;
}

Recording::PlaceIndex Recording::PlaceOfNote(std::string_view text) {
  if (const auto found = places_by_note_.find(text); found != places_by_note_.end()) {
    return found->second;
  }
  return places_by_note_[std::string(text)] = AddPlace(std::string(text));
}

Recording::PlaceIndex Recording::AddPlace(Place place) {
  places_.push_back(std::move(place));
  return static_cast<PlaceIndex>(places_.size() - 1);
}

StackIndex Recording::Push(StackIndex caller, PlaceIndex place) {
  const auto [entry, is_new] = node_indexes_.try_emplace(uint64_t{Raw(caller)} << 32 | Raw(place),
                                                         static_cast<StackIndex>(nodes_.size()));
  if (is_new) nodes_.push_back({caller, place});
  return entry->second;
}

// Turns each kind of place into its frames, outermost first.
class Recording::Expander {
 public:
  explicit Expander(ProfileBuilder& builder) : builder_(builder) {}

  std::vector<FrameIndex> operator()(const std::string& note) { return {builder_.AddNote(note)}; }

  std::vector<FrameIndex> operator()(const NativePlace& place) {
    const Module& module = *place.module;
    const Symbolizer& symbols = symbolizers_.try_emplace(&module, place.module).first->second;
    const std::string name = symbols.FunctionName(module.FileAddress(place.offset));
    return {builder_.AddFrame({builder_.AddFunction({name, module.path})})};
  }

  std::vector<FrameIndex> operator()(const LocationDescription& description) {
    using Kind = Profile::Function::Kind;
    Kind kind = Kind::kScript;
    if (description.tier == Tier::kStub) kind = Kind::kStub;
    if (description.tier == Tier::kNative) kind = Kind::kNative;
    std::vector<FrameIndex> frames;
    frames.reserve(description.frames.size());
    for (const auto& [source, position] : description.frames) {
      const FunctionIndex function =
          builder_.AddFunction({source.name, source.file, source.line, kind});
      frames.push_back(builder_.AddFrame({function, position, description.tier, !frames.empty()}));
    }
    return frames;
  }

 private:
  ProfileBuilder& builder_;
  std::map<const Module*, Symbolizer> symbolizers_;
};

Profile Recording::Finish() && {
  ProfileBuilder builder;
  builder.profile() = std::move(unfinished_);

  Expander expander(builder);
  std::vector<std::vector<FrameIndex>> frames_of_place;
  frames_of_place.reserve(places_.size());
  for (const Place& place : places_) frames_of_place.push_back(std::visit(expander, place));

  std::vector<StackIndex> stack_of_node;
  stack_of_node.reserve(nodes_.size());
  const auto translate = [&stack_of_node](StackIndex node) {
    return node == StackIndex::kNone ? node : stack_of_node[Raw(node)];
  };
  for (const Node& node : nodes_) {
    StackIndex stack = translate(node.caller);
    for (const FrameIndex frame : frames_of_place[Raw(node.place)]) {
      stack = builder.AddStack(stack, frame);
    }
    stack_of_node.push_back(stack);
  }
  for (Profile::Thread& thread : builder.profile().threads) {
    for (Profile::Sample& sample : thread.samples) sample.stack = translate(sample.stack);
  }
  return std::move(builder.profile());
}

}  // namespace vmp::internal
