-- uses: jobs
-- Ledger.update: what the holder of a running job's token may do besides complete it.
local key = K.job(a.name)
local state, token = unpack(call('HMGET', key, 'state', 'token'))
if state ~= 'running' or token ~= a.token then return 'lost' end

needs_no_room()
if a.action == 'renew' then
  call('ZADD', K.running(), now() + a.ms, a.name)
  call('HSET', key, 'progress', a.text)
  return 'running'
elseif a.action == 'give back' then
  call('HINCRBY', key, 'attempts', '-1')
  enqueue(a.name, true)
  return 'queued'
elseif a.action == 'refuse' or a.action == 'fail' then
  if a.action == 'refuse' then call('HSET', key, 'refused', '1', 'fix', a.fix) end
  finish(a.name, 'failed', a.text)
  return 'failed'
end
return try_again(a.name, a.text)
