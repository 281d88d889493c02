-- ARGV has a.keys keys, and then the bytes to seek for each of a.sought. See stores/journal.py.
if call('HGET', K.head(a.kb), 'version') ~= a.version then return 'moved' end
local reply = call('HMGET', K.journal(a.kb), 'last', 'epoch', 'clock')
for k = 1, a.keys do reply[3 + k] = call('HGET', K.logs(a.kb), ARGV[1 + k]) or '' end
for k, sought in ipairs(a.sought) do
  local found = ''
  for _, part in ipairs(sought[1]) do
    local data = call('HGET', K.record(a.kb, part[1]), part[2])
    if not data then return part[1] end
    local at = string.find(data, ARGV[1 + a.keys + k], 1, true)
    if at then
      found = sought[2] > 0 and string.sub(data, at, at + sought[2] - 1) or data
      break
    end
  end
  reply[3 + a.keys + k] = found
end
return reply
