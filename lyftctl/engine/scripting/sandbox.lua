-- Runs once in each sandbox, with all of Lua at hand. User code sees only `library`.
local max_instructions = ...

local function absent() return nil end
local function never() return false end

-- A missing field can be indexed and ordered, so that one expression suits events of any shape.
debug.setmetatable(nil, { __index = absent, __lt = never, __le = never })
string.dump = nil

local exhausted = false

local function stop()
  exhausted = true
  error("ran for more than " .. max_instructions .. " instructions", 0)
end

local function unless_exhausted(...)
  if exhausted then stop() end
  return ...
end

local library = {
  math = math, string = string, table = table, utf8 = utf8,
  assert = assert, error = error, ipairs = ipairs, next = next, pairs = pairs,
  select = select, tonumber = tonumber, tostring = tostring, type = type,
}

function library.pcall(...) return unless_exhausted(pcall(...)) end

function library.present(...)
  for position = 1, select("#", ...) do
    local value = select(position, ...)
    if value == nil or value == "" then return false end
    -- A table that holds only nulls looks empty, but has a metatable.
    if type(value) == "table" and next(value) == nil and not getmetatable(value) then return false end
  end
  return true
end

local host = { library = library, origins = setmetatable({}, { __mode = "k" }) }

-- Indexing a string would find the string library: `log.format` must be nil when `log` is text.
function host.only_table(value)
  if type(value) == "table" then return value end
  return nil
end

-- Trailing nulls count towards an array's length until its end is changed.
function host.mark_nulls(array, last_value, length)
  setmetatable(array, { __len = function()
    local last = 0
    for key in next, array do
      if math.type(key) == "integer" and key > last then last = key end
    end
    return last == last_value and length or last
  end })
end

-- The closure keeps the Python object out of user code's reach.
function host.expose(name, python_function)
  library[name] = function(...)
    local ok, value = python_function(...)
    if not ok then error(value, 0) end
    return value
  end
end

function host.compile(source)
  local chunk, message = load(source, "=lua", "t", {})
  return chunk, message
end

function host.run(chunk, ...)
  exhausted = false
  debug.sethook(stop, "", max_instructions)
  local ok, value = pcall(chunk, ...)
  debug.sethook()
  if ok then return true, value end
  return false, tostring(value)
end

return host
