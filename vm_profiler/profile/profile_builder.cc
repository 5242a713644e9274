#include "vm_profiler/profile/profile_builder.h"

namespace vmp::internal {
namespace {

template <typename Indexes, typename Entry>
auto Intern(Indexes& indexes, const typename Indexes::key_type& key, std::vector<Entry>& table,
            const Entry& entry) {
  const auto [found, is_new] =
      indexes.try_emplace(key, static_cast<typename Indexes::mapped_type>(table.size()));
  if (is_new) table.push_back(entry);
  return found->second;
}

}  // namespace

FunctionIndex ProfileBuilder::AddFunction(const Profile::Function& function) {
  return Intern(functions_, function, profile_.functions, function);
}

FrameIndex ProfileBuilder::AddFrame(const Profile::Frame& frame) {
  return Intern(
      frames_,
      {frame.function, frame.position.line, frame.position.column, frame.tier, frame.inlined},
      profile_.frames, frame);
}

FrameIndex ProfileBuilder::AddNote(std::string_view text) {
  return AddFrame({AddFunction({.name = std::string("[").append(text).append("]"),
                                .kind = Profile::Function::Kind::kNote})});
}

StackIndex ProfileBuilder::AddStack(StackIndex caller, FrameIndex frame) {
  return Intern(stacks_, uint64_t{Raw(caller)} << 32 | Raw(frame), profile_.stacks,
                Profile::Stack{caller, frame});
}

}  // namespace vmp::internal
