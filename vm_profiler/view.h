// Narrows a profile to what one question needs. Any thread may call this, but no signal handler.
#pragma once

#include "codemap/result.h"
#include "vm_profiler/profile.h"

namespace vmp {

// docs/reports.md has examples. A member that is left as it is changes nothing.
struct View {
  // Keeps only script frames, and the notes that say where frames may be missing. Time in native
  // code and stubs goes to the script function that called them.
  bool script_only = false;
  // Makes one frame of all of a function's tiers in a folded file, and gives their shares in the
  // summary. The other formats can always show both.
  bool merge_tiers = false;

  // Keeps the stacks that have this function, from its outermost call on. A C++ name may leave out
  // its scopes, template arguments and parameters. "NAME:LINE" picks by a function's first line.
  std::string function;
  std::string thread;        // A name or an id.
  std::string process;       // A program's name or an id.
  Profile::LabelSet labels;  // An event must have them all.

  // Keeps what happened from the one time up to the other, counted from the profile's start.
  std::chrono::nanoseconds from{0};
  std::optional<std::chrono::nanoseconds> to;

  bool operator==(const View&) const = default;
};

// The result holds nothing of what was left out, not even names. Fails with kNotFound if the
// profile has nothing that the view asks for, and then says what it does have.
Result<Profile> ApplyView(const Profile& profile, const View& view);

}  // namespace vmp
