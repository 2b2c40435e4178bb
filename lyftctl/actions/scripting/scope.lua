-- What a script's bare names stand for. Each event gets a scope of its own, so nothing outlives it.

local paths = setmetatable({}, { __index = function(known, name)
  local parts = {}
  for part in name:gmatch("[^.]+") do parts[#parts + 1] = part end
  known[name] = parts
  return parts
end })

local function get(event, name)
  if event[name] ~= nil then return event[name] end
  local value = event
  for _, part in ipairs(paths[name]) do
    if type(value) ~= "table" then return nil end
    value = value[part]
  end
  return value
end

local function set(event, name, value)
  local parts, parent = event[name] ~= nil and { name } or paths[name], event
  for position = 1, #parts - 1 do
    local part = parts[position]
    if type(parent[part]) ~= "table" then
      if value == nil then return end
      if parent[part] ~= nil then error("cannot set `" .. name .. "`: `" .. part .. "` is not an object", 3) end
      parent[part] = {}
    end
    parent = parent[part]
  end
  parent[parts[#parts]] = value
end

-- Gives a function that runs a chunk on an event. The first run starts with `prelude`.
return function(library, only_table, prelude)
  local event
  local definitions = {}
  local fields = setmetatable({}, {
    __index = function(_, name)
      if name == "_E" then return event end
      return get(event, name)
    end,
    __newindex = function(_, name, value)
      if name ~= "_E" then
        set(event, name, value)
      elseif type(value) == "table" then
        event = value
      else
        error("`_E` must be a table; to drop an event, use `filter`", 2)
      end
    end,
  })
  return function(chunk, given)
    event = given
    if prelude then prelude(fields, library, only_table, definitions) end
    prelude = nil
    local value = chunk(fields, library, only_table, definitions)
    return { event, value }
  end
end
