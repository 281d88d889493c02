-- uses: jobs
-- Gives a queued job to the holder of a.token. A spare copy of a message gets nothing.
local key = K.job(a.name)
local state, token, queue, payload, replace, submitted =
  unpack(call('HMGET', key, 'state', 'token', 'queue', 'payload', 'replace', 'submitted'))
local time = now()
if state == 'queued' then
  -- An old message must not let an ordered job that was queued again jump its line.
  if not call('ZSCORE', K.sent(queue), a.name) then return false end
  needs_no_room()
  dequeue(a.name, queue)
  call('HSET', key, 'state', 'running', 'token', a.token, 'worker', a.worker, 'started', time)
  call('HINCRBY', key, 'attempts', '1')
  call('ZADD', K.running(), time + a.ms, a.name)
elseif state ~= 'running' or token ~= a.token then
  return false
end
return {payload, call('HGET', K.blob(payload), '0') or '', call('HLEN', K.blob(payload)), replace, time - submitted}
