-- ARGV has the entry, and for each write its key, data, the start of the log that was read (or *), and the kept items.
-- A second call finds that the logs have changed, so the scorer looks again, and finds its own entry.
if call('HGET', K.head(a.kb), 'version') ~= a.version then return 'moved' end
local last, clock = unpack(call('HMGET', K.journal(a.kb), 'last', 'clock'))
last = tonumber(last) or 0
clock = math.max(last > a.joined and tonumber(clock) or a.clock, a.clock)
if (a.before and clock >= a.before) or (a.after and last ~= a.after) then return 0 end

local number, logs = string.format('%012x', last + 1), {}
for k = 3, #ARGV, 4 do
  local log, kept = call('HGET', K.logs(a.kb), ARGV[k]) or '', ARGV[k + 3]
  if ARGV[k + 2] == '*' then
    kept = (tonumber(string.sub(log, 1, #number), 16) or 0) > a.joined and string.sub(log, #number + 1) or ''
  elseif string.sub(log, 1, #number) ~= ARGV[k + 2] then
    return 0
  end
  logs[k] = number .. kept .. number .. string.format('%08x', #ARGV[k + 1]) .. ARGV[k + 1]
end

needs_room()
local function whole(value) return string.format('%.0f', value) end
for k = 3, #ARGV, 4 do call('HSET', K.logs(a.kb), ARGV[k], logs[k]) end
call('HSET', K.entries(a.kb), whole(last + 1), ARGV[2])
call('HSET', K.journal(a.kb), 'last', whole(last + 1), 'epoch', a.epoch, 'clock', whole(clock))
return last + 1
