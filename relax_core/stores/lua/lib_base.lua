-- Before every script. K spells the keys (see keys.py), and `a` holds the arguments.
-- Lua has no rollback, so a script makes all its checks before its first write.
-- Every script is idempotent, since a call whose answer is lost is repeated.
local call = redis.call
local a = cjson.decode(ARGV[1])

local format, migrating = unpack(call('MGET', K.format(), K.migrating()))
format = tonumber(format) or FORMAT
if format > FORMAT then return redis.error_reply('NEWER_FORMAT ' .. format .. ' ') end
if (format < FORMAT or migrating) and not a.migrating then return redis.error_reply('OLDER_FORMAT') end

-- At maxmemory, Redis judges a script by its first write. So begin with one of these two.
local function needs_room() call('SET', K.format(), FORMAT, 'NX') end
local function needs_no_room() call('DEL', K.nothing()) end

local function now()
  local time = call('TIME')
  return tonumber(time[1]) * 1000 + math.floor(tonumber(time[2]) / 1000)
end

local function is_staged(key, parts)
  return parts == 1 or call('HLEN', key) >= parts - 1
end

local function publish(key, parts, first)
  call('HSET', key, '0', first)
  if parts > 1 then call('PERSIST', key) end
end
