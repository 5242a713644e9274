#include "tests/synthetic/machine.h"

#include <algorithm>
#include <set>

#include "tests/support/system.h"
#include "tests/synthetic/other_walks.h"

namespace vmp::test {
namespace {

bool IsSameFrame(const Frame& a, const Frame& b) {
  const auto members = [](const Frame& frame) {
    return std::tie(frame.location, frame.address, frame.kind, frame.link, frame.replaced,
                    frame.provenance);
  };
  return members(a) == members(b);
}

}  // namespace

Machine::Machine() : junk_code_(AddCode("JUNK", layouts::FramePointerFunction())) {
  stacks.own.bounds = NewStack();
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) Set(static_cast<Register>(i), Junk());
  Set(kSp, stacks.own.bounds.end() - 256);
  Jump(AddCode("root", {layouts::Outermost()}).start);
}

Machine::Code Machine::AddCode(const std::string& name, const Layout& layout, Region details) {
  // Regions touch, so that a lookup one byte off lands in a neighbour.
  details.range = {next_code_, 16 * std::max<size_t>(layout.size(), 1)};
  next_code_ = details.range.end();
  details.function.name = name;
  UnwindTableBuilder builder;
  for (size_t i = 0; i < layout.size(); ++i)
    builder.Add(static_cast<CodeOffset>(16 * i), layout[i]);
  if (!layout.empty()) details.rules = builder.Build().value();
  map.Add(details).value();
  regions_.push_back(details);
  return {details.range.start};
}

Machine::Code Machine::AddBytecode(const std::string& name) {
  return AddCode(name, {}, {.tier = Tier::kInterpreted});
}

AddressRange Machine::NewStack() {
  constexpr size_t kPage = size_t{64} << 10;  // The largest that any system has.
  constexpr size_t kSize = kPage;
  const auto bytes =
      mappings_.emplace_back(internal::Mapping::Anonymous(kSize + 2 * kPage).value()).bytes();
  Forbid({Address::Of(bytes.data()), kPage});
  Forbid({Address::Of(bytes.last(kPage).data()), kPage});
  const AddressRange stack =
      all_stacks_.emplace_back(AddressRange{Address::Of(&bytes[kPage]), kSize});
  for (Address slot = stack.start; slot < stack.end(); slot = slot + kWordSize) Slot(slot) = Junk();
  return stack;
}

Address Machine::Junk() {
  if (random_() % 2 == 0) return junk_code_.State(2) + 1;
  return all_stacks_[0].end() - kWordSize * (1 + random_() % 128);
}

void Machine::ClobberScratchRegisters() {
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    const auto reg = static_cast<Register>(i);
    if (reg != kSp && reg != cpu::kLinkRegister && std::ranges::count(cpu::kCalleeSaved, reg) == 0)
      Set(reg, Junk());
  }
}

void Machine::Push(Address value) {
  Reserve(kWordSize);
  Slot(sp()) = value;
}

Address Machine::Pop() {
  Reserve(-kWordSize);
  return Slot(sp() - kWordSize);
}

void Machine::PlaceReturnAddress(Address address) {
  cpu::kLinkRegister ? Set(*cpu::kLinkRegister, address) : Push(address);
}

Address Machine::TakeReturnAddress() {
  if (!cpu::kLinkRegister) return Pop();
  const Address address = Get(*cpu::kLinkRegister);
  Set(*cpu::kLinkRegister, Junk());
  return address;
}

void Machine::Call(Code callee) {
  PlaceReturnAddress(context.registers.pc() + 5);
  Jump(callee.start);
}

void Machine::CallPushing(Code callee) {
  Call(callee);
  Push(TakeReturnAddress());
}

void Machine::Return(int popped_bytes) {
  Jump(TakeReturnAddress() - 5);  // Back at the call, so that the test can call again.
  Reserve(-popped_bytes);
}

void Machine::PushRecord() {
  Push(TakeReturnAddress());
  Push(Get(kFp));
}

void Machine::PopRecord() {
  Set(kFp, Pop());
  PlaceReturnAddress(Pop());
}

void Machine::BuildFixedFrame(int bytes) {
  Reserve(bytes);
  if (cpu::kLinkRegister) Slot(sp()) = TakeReturnAddress();
}

void Machine::DropFixedFrame(int bytes) {
  if (cpu::kLinkRegister) PlaceReturnAddress(Slot(sp()));
  Reserve(-bytes);
}

void Machine::EnterFramePointerFunction(Code callee) {
  Call(callee);
  PushRecord();
  Set(kFp, sp());
  Reserve(32);
  Jump(callee.State(2));
}

std::string Machine::Walk(size_t max_depth) {
  for (const AddressRange stack : all_stacks_) {
    if (!stack.Contains(sp())) continue;
    for (int below = kWordSize + (keep_red_zone ? cpu::kRedZoneSize : 0); below < 512;
         below += kWordSize) {
      if (stack.Contains(sp() - below)) Slot(sp() - below) = Junk();
    }
  }
  const WalkFunction in_place = [this](std::span<Frame> frames) {
    return vmp::Walk(CodeMap::Reader(map), context, stacks, frames);
  };
  std::string text = WalkBy(in_place, max_depth);
  const WalkResult first_walk = last_walk;
  const std::vector<Frame> first_frames = last_frames;

  std::vector<std::pair<std::string, WalkFunction>> others = {
      {"from a copy", [this](auto frames) { return WalkFromCopy(map, context, stacks, frames); }},
      {"from outside",
       [this](auto frames) { return WalkFromOutside(map, context, stacks, frames); }}};
  // Each of the next walks builds a map, so they get only the regions that are on the stack.
  std::map<RegionId, Region> on_stack;
  for (const Frame& frame : first_frames) {
    if (const RegionId id = frame.location.region; id != RegionId::kNone)
      on_stack.try_emplace(id, regions_[Raw(id) - 1]);
  }
  std::set<RegionId> visited;
  for (const Frame& frame : first_frames) {
    if (frame.kind == Frame::Kind::kInterpreted || !visited.insert(frame.location.region).second)
      continue;
    for (const Pending way : {Pending::kReadInPlace, Pending::kFinishedLater}) {
      others.emplace_back("with " + NameOf(frame) + " pending", [=, this, &on_stack](auto frames) {
        return WalkWithPendingRules(on_stack, frame.location.region, way, context, stacks, frames);
      });
    }
  }
  // This one finds every address in the cache, and so takes all the short cuts.
  others.emplace_back("a second time", in_place);

  for (const auto& [how, walk] : others) {
    const std::string other = WalkBy(walk, max_depth);
    if (other != text || last_walk.complete != first_walk.complete ||
        !std::ranges::equal(last_frames, first_frames, IsSameFrame))
      return std::string(text).append(", but ").append(how).append(": ").append(other);
  }
  return text;
}

std::string Machine::WalkBy(const WalkFunction& walk, size_t max_depth) {
  last_frames.assign(max_depth, {});
  last_walk = walk(last_frames);
  last_frames.resize(last_walk.frame_count);

  std::string text;
  if (last_walk.end != WalkEnd::kRoot) text.append("[").append(ToString(last_walk.end)).append("]");
  for (size_t i = last_frames.size(); i-- > 0;) {
    text.append(text.empty() ? "" : " ").append(NameOf(last_frames[i]));
    if (last_frames[i].link == Frame::Link::kGap) text += " [gap]";
    if (last_frames[i].link == Frame::Link::kGuessed) text += " [guessed]";
  }
  return text;
}

std::string Machine::NameOf(const Frame& frame) const {
  const std::optional<LocationDescription> description = map.Describe(frame.location);
  if (!description) return "?";
  std::string name = description->frames[0].function.name;
  if (frame.kind == Frame::Kind::kInterpreted) {
    name.append("@").append(std::to_string(Raw(frame.location.offset)));
  }
  return frame.replaced ? '(' + name + ')' : name;
}

}  // namespace vmp::test
