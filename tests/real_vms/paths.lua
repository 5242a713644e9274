-- Usage: luajit paths.lua SECONDS
-- Calls its functions in many orders and by many means. Each function notes the path by which it was
-- reached, and at the end the program prints them all: no other stack of these functions is true.
-- A function goes by the name that debug.traceback gives it, and those in C are left out.
local seen = {}

local function note(path)
  seen[path] = true
  return path
end

local function leaf(path)
  note(path .. ";leaf")
  local total = 0
  for i = 1, 20 do total = total + i * i + math.sin(i) + 2 ^ (i % 3) + #seen end
  return total
end

local step

local function direct(path, choices, at)
  return 0 + step(note(path .. ";direct"), choices, at)
end

local function vararg(path, ...)
  return 0 + step(note(path .. ";vararg"), ...)
end

local object = {}
function object:method(path, choices, at)
  return 0 + step(note(path .. ";method"), choices, at)
end

function global(path, choices, at)
  return 0 + step(note(path .. ";global"), choices, at)
end

local adder = setmetatable({}, {__add = function(_, with)
  return 0 + step(note(with[1] .. ";__add"), with[2], with[3])
end})

-- Whatever C calls has no name but where it begins.
local function protected(path, choices, at)
  return 0 + step(note(path .. ";function <FILE:43>"), choices, at)
end

local function body(path, choices, at)
  path = note(path .. ";function <FILE:47>")
  coroutine.yield(step(path, choices, at))
  return 0 + step(path, choices, at)
end

local function resumes(path, choices, at)
  local resume = coroutine.wrap(body)
  return resume(note(path .. ";resumes"), choices, at) + resume()
end

local function through_c(path, choices, at)
  local result
  path = note(path .. ";through_c")
  string.gsub("x", "x", function() result = step(note(path .. ";function <FILE:61>"), choices, at) end)
  return result
end

function step(path, choices, at)
  path = note(path .. ";step")
  local choice, result = choices[at], nil
  at = at + 1
  if choice == 1 then result = direct(path, choices, at)
  elseif choice == 2 then result = vararg(path, choices, at)
  elseif choice == 3 then result = object:method(path, choices, at)
  elseif choice == 4 then result = global(path, choices, at)
  elseif choice == 5 then result = adder + {path, choices, at}
  elseif choice == 6 then result = select(2, pcall(protected, path, choices, at))
  elseif choice == 7 then result = resumes(path, choices, at)
  elseif choice == 8 then result = through_c(path, choices, at)
  else result = leaf(path) end
  return result
end

local function run(plans, stop)
  local path = note("run")
  while os.clock() < stop do
    for i = 1, #plans do step(path, plans[i], 1) end
  end
end

math.randomseed(1)
local plans = {}
for i = 1, 30 do
  plans[i] = {}
  for at = 1, i % 5 do plans[i][at] = math.random(8) end
end
run(plans, os.clock() + tonumber(arg[1]))
for path in pairs(seen) do
  path = path:gsub("FILE", debug.getinfo(1, "S").short_src)
  print(path)
  print(path .. ";note")
end
