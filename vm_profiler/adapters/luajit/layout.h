// Offsets in the structures of LuaJIT 2.1 with 64-bit references. They are private to LuaJIT, so
// CheckLayout compares them with what its API says.
#pragma once

#include <lua.hpp>

#include "codemap/address.h"
#include "vm_profiler/frame_chain.h"

namespace vmp::luajit_adapter {

// The offsets, under the names that the expressions use.
std::vector<FrameChain::Constant> LayoutConstants();

// Call these from a C function that Lua has called.
Status CheckLayout(lua_State* lua);
Address GlobalStateOf(lua_State* lua);

}  // namespace vmp::luajit_adapter
