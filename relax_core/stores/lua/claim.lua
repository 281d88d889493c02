-- uses: records jobs
-- Gives a queued job to the holder of a.token: the job a.name, or with none the next in a.queue, whose message it takes.
-- A spare copy of a message gets nothing. Returns the fields of a Claimed.
local name = a.name
if not name then
  local token, taken = string.match(call('GET', K.taken(a.worker)) or '', '^(%S+) (.*)$')
  if token == a.token then
    name = taken
  else
    name = named_in(call('LINDEX', K.messages(a.queue), -1))
    if not name then return false end
    needs_no_room()
    call('RPOP', K.messages(a.queue))
    call('SET', K.taken(a.worker), a.token .. ' ' .. name, 'PX', a.ms)
  end
end

local key = K.job(name)
local state, token, queue, payload, replace, submitted =
  unpack(call('HMGET', key, 'state', 'token', 'queue', 'payload', 'replace', 'submitted'))
local time = now()
if state == 'queued' then
  -- An old message must not let an ordered job that was queued again jump its line.
  if not call('ZSCORE', K.sent(queue), name) then return false end
  needs_no_room()
  dequeue(name, queue)
  call('HSET', key, 'state', 'running', 'token', a.token, 'worker', a.worker, 'started', time)
  call('HINCRBY', key, 'attempts', '1')
  call('ZADD', K.running(), time + a.ms, name)
elseif state ~= 'running' or token ~= a.token then
  return false
end

-- The head of its knowledge base comes with it, since that is what the worker would ask for next.
a.kb = string.match(name, '^[^:]*')
local blob = K.blob(payload)
return {name, queue, payload, call('HGET', blob, '0') or '', call('HLEN', blob), replace, time - submitted, stored()}
