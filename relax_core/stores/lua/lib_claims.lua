-- Gives the next job of c.queue to the holder of c.token. Knowledge bases take turns, so no backlog starves another.
-- With c.take_message, it also takes a message off the queue. With c.small, it leaves a job of several chunks.
-- Returns the fields of a Claimed, without the head if that has the version `known`.
local function claim(c, known)
  local token, name = string.match(call('GET', K.taken(c.worker)) or '', '^(%S+) (.*)$')
  local is_new, time = token ~= c.token, now()
  if is_new then
    local kb = call('ZRANGE', K.turns(c.queue), '0', '0')[1]
    if not kb then return false end
    name = call('ZRANGE', K.ready(c.queue, kb), '0', '0')[1]
  end
  local key = K.job(name)
  local state, holder, payload, replace, submitted, attempts =
    unpack(call('HMGET', key, 'state', 'token', 'payload', 'replace', 'submitted', 'attempts'))
  if not is_new and (state ~= 'running' or holder ~= c.token) then return false end
  local chunks = call('HLEN', K.blob(payload))
  if c.small and chunks > 1 then return false end

  -- The head of its knowledge base comes with it, since that is what the worker would ask for next.
  a.kb = kb_of(name)
  local head = stored(known)
  if is_new then
    needs_no_room()
    call('ZADD', K.turns(c.queue), call('INCR', K.clock()), a.kb)
    dequeue(name, c.queue)
    if c.take_message then call('RPOP', K.messages(c.queue)) end
    call('SET', K.taken(c.worker), c.token .. ' ' .. name, 'PX', c.ms)
    call('HSET', key, 'state', 'running', 'token', c.token, 'worker', c.worker, 'started', time,
      'kb_version', head[1], 'attempts', attempts + 1)
    call('ZADD', K.running(), time + c.ms, name)
  end
  return {name, payload, call('HGET', K.blob(payload), '0') or '', chunks, replace, time - submitted, head}
end
