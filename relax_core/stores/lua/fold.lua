-- uses: knowledge
-- Folds the slice of a pending contribution that starts at row a.first, unless that is done.
if not holds_lock() then return 'busy' end
local field = a.sign .. a.record
if tonumber(call('HGET', K.pending(a.kb), field)) ~= a.first then return 'busy' end

if a.sign == '+' then needs_room() else needs_no_room() end
renew_lock()
fold(ARGV[2], ARGV[3], a.labels, a.sign == '+' and '1' or '-1')
if not a.last then
  call('HSET', K.pending(a.kb), field, a.first + #ARGV[3] / 10)
else
  call('HDEL', K.pending(a.kb), field)
  if a.sign == '-' then call('UNLINK', K.contribution(a.kb, a.record)) end
end
return 'ok'
