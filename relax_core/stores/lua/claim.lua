-- uses: records jobs
-- Gives the next job of a.queue to the holder of a.token. Knowledge bases take turns, so no backlog starves another.
-- With a.take_message, it also takes a message off the queue. Returns the fields of a Claimed.
local token, name = string.match(call('GET', K.taken(a.worker)) or '', '^(%S+) (.*)$')
local time = now()
if token ~= a.token then
  local kb = call('ZRANGE', K.turns(a.queue), 0, 0)[1]
  if not kb then return false end
  name = call('ZRANGE', K.ready(a.queue, kb), 0, 0)[1]
  needs_no_room()
  call('ZADD', K.turns(a.queue), call('INCR', K.clock()), kb)
  dequeue(name, a.queue)
  if a.take_message then call('RPOP', K.messages(a.queue)) end
  call('SET', K.taken(a.worker), a.token .. ' ' .. name, 'PX', a.ms)
  call('HSET', K.job(name), 'state', 'running', 'token', a.token, 'worker', a.worker, 'started', time)
  call('HSET', K.job(name), 'kb_version', call('HGET', K.head(kb), 'version') or '')
  call('HINCRBY', K.job(name), 'attempts', '1')
  call('ZADD', K.running(), time + a.ms, name)
end

local state, holder, payload, replace, submitted =
  unpack(call('HMGET', K.job(name), 'state', 'token', 'payload', 'replace', 'submitted'))
if state ~= 'running' or holder ~= a.token then return false end
-- The head of its knowledge base comes with it, since that is what the worker would ask for next.
a.kb = kb_of(name)
local blob = K.blob(payload)
return {name, payload, call('HGET', blob, '0') or '', call('HLEN', blob), replace, time - submitted, stored()}
