-- uses: jobs
-- Every worker calls this with its heartbeat; whichever comes first does the sweep.
-- Returns {job, what became of it} for each job that it recovered.
local BATCH = 500
local time = now()
needs_no_room()
call('ZADD', K.workers(), time + a.ms, a.worker)
if a.problem then call('HSET', K.unfit(), a.worker, a.problem) else call('HDEL', K.unfit(), a.worker) end
local since = time - (tonumber(call('GET', K.swept())) or 0)
if since >= 0 and since < a.ms / 10 then return {} end
call('SET', K.swept(), time)
for _, worker in ipairs(call('ZRANGEBYSCORE', K.workers(), '-inf', time)) do call('HDEL', K.unfit(), worker) end
call('ZREMRANGEBYSCORE', K.workers(), '-inf', time)

-- No sweep for a while means that Redis may have been away, and holders could not renew.
if since > a.ms / 2 then
  for _, name in ipairs(call('ZRANGEBYSCORE', K.running(), '-inf', time + a.ms / 2)) do
    call('ZADD', K.running(), time + math.floor(a.ms / 2), name)
  end
end

local recovered = {}
for _, name in ipairs(call('ZRANGEBYSCORE', K.running(), '-inf', time, 'LIMIT', 0, BATCH)) do
  local reason = 'its worker was killed or stopped answering (' .. call('HGET', K.job(name), 'worker') .. ')'
  recovered[#recovered + 1] = {name, try_again(name, reason)}
end

-- Any message wakes a worker for any job, so a lost one shows only when the queue has run out of them.
for _, queue in ipairs(call('SMEMBERS', K.queues())) do
  if call('EXISTS', K.turns(queue)) == 0 or call('EXISTS', K.messages(queue)) == 1 then
    call('HDEL', K.unwoken(), queue)
  elseif call('HSETNX', K.unwoken(), queue, time) == 0 and time - call('HGET', K.unwoken(), queue) > a.ms / 6 then
    local ready = 0
    for _, kb in ipairs(call('ZRANGE', K.turns(queue), 0, BATCH)) do ready = ready + call('ZCARD', K.ready(queue, kb)) end
    for _ = 1, math.min(ready, BATCH) do wake(queue) end
    recovered[#recovered + 1] = {call('ZRANGE', K.ready(queue, call('ZRANGE', K.turns(queue), 0, 0)[1]), 0, 0)[1], 'sent again'}
  end
end

for _, name in ipairs(call('ZRANGEBYSCORE', K.expiring(), '-inf', time - 1000, 'LIMIT', 0, 10 * BATCH)) do
  if call('EXISTS', K.job(name)) == 0 then unindex(name) else call('ZREM', K.expiring(), name) end
end

local oldest_kept = math.max(time - a.keep * 1000, 1)
local expired = call('XREVRANGE', K.events(), string.format('%d', oldest_kept - 1), '-', 'COUNT', 1)[1]
if expired then
  call('SET', K.expired(), expired[1])
  call('XTRIM', K.events(), 'MINID', string.format('%d', oldest_kept))
end
return recovered
