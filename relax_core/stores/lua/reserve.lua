-- Reserves for a.holder, for a.ms, the first of a.items that no other holder has. Returns the other holders' items.
needs_no_room()
local key, time, others, taken = K.reserved(a.kb), now(), {}, {}
local fields = call('HGETALL', key)
for k = 1, #fields, 2 do
  local ends, item = string.match(fields[k + 1], '^(%d+) (.*)$')
  if fields[k] == a.holder or tonumber(ends) <= time then
    call('HDEL', key, fields[k])
  else
    others[#others + 1], taken[item] = item, true
  end
end
for _, item in ipairs(a.items) do
  if not taken[item] then
    call('HSET', key, a.holder, string.format('%.0f', time + a.ms) .. ' ' .. item)
    if call('PTTL', key) < a.ms then call('PEXPIRE', key, a.ms) end
    break
  end
end
return others
