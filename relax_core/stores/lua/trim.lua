-- Removes a few of the entries up to a.joined; and those logs of the keys in ARGV that have no later item.
-- Returns whether entries are left. After a failover or a drop, a.joined may not hold, so the head must be the same.
if call('HGET', K.head(a.kb), 'version') ~= a.version then return 0 end
local AT_ONCE = 250
needs_no_room()
for k = 2, #ARGV do
  local log = call('HGET', K.logs(a.kb), ARGV[k])
  if log and tonumber(string.sub(log, 1, 12), 16) <= a.joined then call('HDEL', K.logs(a.kb), ARGV[k]) end
end
local trimmed = tonumber(call('HGET', K.journal(a.kb), 'trimmed')) or 0
local last, numbers = math.min(a.joined, trimmed + AT_ONCE), {}
for number = trimmed + 1, last do numbers[#numbers + 1] = string.format('%.0f', number) end
if #numbers > 0 then
  call('HDEL', K.entries(a.kb), unpack(numbers))
  call('HSET', K.journal(a.kb), 'trimmed', numbers[#numbers])
end
return last < a.joined and 1 or 0
