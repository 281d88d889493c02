-- uses: knowledge jobs
-- Publishes a change of a knowledge base (if a.kb) and completes a job (if a.job), together.
-- ARGV[2], ARGV[3]: the first chunks of the result and of the new contribution.
-- A small change brings its names and rows (new: ARGV[4], ARGV[5]; old: ARGV[6], ARGV[7]).
-- A big one is left pending, which hides the knowledge base until fold.lua has done it.
if a.job then
  local state, token = unpack(call('HMGET', K.job(a.job.name), 'state', 'token'))
  if token ~= a.job.token then return 'lost' end
  if state == 'done' then return 'ok' end
  if not is_staged(K.blob(a.job.record), a.job.parts) then return 'unstaged' end
end
if a.kb then
  if not may_change() then return 'busy' end
  if (call('HGET', K.entries(a.kb), a.id) or nil) ~= (a.old and a.old.entry) then return 'moved' end
  if a.new and not is_staged(K.contribution(a.kb, a.new.record), a.new.parts) then return 'unstaged' end
end

if a.job or not a.old then needs_room() else needs_no_room() end

if a.old then
  for _, label in ipairs(a.old.labels) do add(K.labels(a.kb), label, '-1') end
  if a.small then
    fold(ARGV[6], ARGV[7], a.old.labels, '-1')
    call('UNLINK', K.contribution(a.kb, a.old.record))
  else
    call('HSET', K.pending(a.kb), '-' .. a.old.record, 0)
  end
end
if a.new then
  publish(K.contribution(a.kb, a.new.record), a.new.parts, ARGV[3])
  call('HSET', K.entries(a.kb), a.id, a.new.entry)
  call('ZADD', K.order(a.kb), 'NX', call('INCR', K.clock()), a.id)
  for _, label in ipairs(a.new.labels) do add(K.labels(a.kb), label, '1') end
  if a.small then
    fold(ARGV[4], ARGV[5], a.new.labels, '1')
  else
    call('HSET', K.pending(a.kb), '+' .. a.new.record, 0)
  end
elseif a.old then
  call('HDEL', K.entries(a.kb), a.id)
  call('ZREM', K.order(a.kb), a.id)
  discard(a.forgotten)
end
if a.kb then changed() end

if a.job then
  publish(K.blob(a.job.record), a.job.parts, ARGV[2])
  call('HSET', K.job(a.job.name), 'result', a.job.record)
  finish(a.job.name, 'done')
end
return 'ok'
