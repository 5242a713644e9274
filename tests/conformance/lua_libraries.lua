-- Usage: luajit lua_libraries.lua SECONDS
-- Keeps three of Debian's pure-Lua libraries busy.
local json, markdown, lexer = require("dkjson"), require("markdown"), require("pl.lexer")

local source = assert(io.open(assert(package.searchpath("dkjson", package.path)))):read("*a")
local text = ("# Title\n\nSome *words* and a [link](there).\n\n* one\n* `two`\n\n> quoted\n\n"):rep(20)
while os.clock() < tonumber(arg[1]) do
  local tokens = {}
  for kind, token in lexer.lua(source) do tokens[#tokens + 1] = {kind = kind, token = token} end
  assert(#json.decode(json.encode(tokens)) == #tokens and #markdown(text) > 0)
end
