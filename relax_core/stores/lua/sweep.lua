-- uses: jobs
-- Every worker calls this with its heartbeat; whichever comes first does the sweep.
-- Returns {job, what became of it} for each job that it recovered.
local BATCH = 500
local time = now()
needs_no_room()
call('ZADD', K.workers(), time + a.ms, a.worker)
local since = time - (tonumber(call('GET', K.swept())) or 0)
if since >= 0 and since < a.ms / 10 then return {} end
call('SET', K.swept(), time)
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

-- A ticket under that of the next message has been taken. If no claim follows, it was lost.
for _, queue in ipairs(call('SMEMBERS', K.queues())) do
  local ticket = string.match(call('LINDEX', K.messages(queue), -1) or '', '"delivery_tag": ?"(%-?%d+)"')
  for _, name in ipairs(call('ZRANGEBYSCORE', K.sent(queue), '-inf', ticket and '(' .. ticket or '+inf', 'LIMIT', 0, BATCH)) do
    local missed = tonumber(call('HGET', K.job(name), 'missed'))
    if not missed then
      call('HSET', K.job(name), 'missed', time)
    elseif time - missed > a.ms / 6 then
      call('HDEL', K.job(name), 'missed')
      send(name, queue, true)
      recovered[#recovered + 1] = {name, 'sent again'}
    end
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
