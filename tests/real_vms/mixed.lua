-- Usage: luajit mixed.lua [SECONDS]
-- Traces with spills, side exits and calls to C, and code that stays interpreted.
local function spill(n)
  local a, b, c, d, e, f, g, h, i, j, k, l, m, o, p, q, r = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17
  for x = 1, n do
    a, b, c, d, e, f = b + x, c * 0.5, d + 1, e - x, f % 7.5, g + math.sin(x)
    g, h, i, j, k, l = h + 1, i + 2, j * 0.5, k + 4, l + 5, m + 6
    if x % 3 == 0 then m, o = o + 1, p + 2 else p, q, r = q + 1, r + 1, a * 0.25 end
  end
  return a + b + c + d + e + f + g + h + i + j + k + l + m + o + p + q + r
end

local function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end

local function interpreted(n)
  local total = 0
  for x = 1, n do total = total + x % 2.5 + math.floor(x / 3) + 2 ^ (x % 4) end
  return total
end
jit.off(interpreted)

local function words(n)
  local list = {}
  for x = 1, n do list[x] = ("word%d"):format(x * 7919 % 101) end
  table.sort(list, function(x, y) return x > y end)
  local seen = {}
  for _, word in pairs(list) do seen[word] = true end
  return #table.concat(list, " "):gsub("%d+", function(digits) return digits + 1 end)
end

local numbers = coroutine.wrap(function()
  while true do coroutine.yield(spill(20)) end
end)

local stop = os.clock() + tonumber(arg[1] or 2)
local turn = 0
while os.clock() < stop do
  turn = turn + 1
  assert(spill(1000) ~= 0 and fibonacci(15) == 610 and interpreted(500) > 0 and words(40) > 0 and numbers())
  if turn % 100 == 0 then assert(not pcall(error, "expected")) end
  if turn % 5000 == 0 then jit.flush() end
end
print("done")
