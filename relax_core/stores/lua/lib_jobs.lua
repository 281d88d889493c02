-- Keys: job, blob, queues, messages, waiting, sent, line, running, failed, totals, latency, events, index, expiring.
-- A job has a token only while it runs, and once it is done.
local ATTEMPTS = 3

-- Pushes a Celery message (protocol 2) that carries only the job's name, which needs no escaping.
-- Tickets rise from the end that workers read to the other, which lets the sweep see what is missing.
local function send(name, queue, urgent)
  local ticket = string.format('%d', call('INCR', K.clock()))
  if urgent then ticket = '-' .. ticket end
  call(urgent and 'RPUSH' or 'LPUSH', K.messages(queue),
    '{"body":"[[\\"' .. name .. '\\"],{},{}]","content-type":"application/json","content-encoding":"utf-8",' ..
    '"headers":{"lang":"py","task":"relax.run","id":"' .. ticket .. '"},"properties":{"delivery_tag":"' .. ticket ..
    '","delivery_info":{"exchange":"","routing_key":"' .. K.messages(queue) .. '"}}}')
  call('ZADD', K.sent(queue), ticket, name)
end

local function named_in(message)
  return string.match(message or '', '"body": ?"%[%[\\"(.-)\\"%]')
end

-- An ordered job is sent only when it is first in its line.
local function enqueue(name, urgent)
  local key = K.job(name)
  local queue, line, submitted = unpack(call('HMGET', key, 'queue', 'line', 'submitted'))
  call('HSET', key, 'state', 'queued')
  call('HDEL', key, 'token', 'missed', 'worker', 'progress', 'started', 'ended')
  call('ZREM', K.running(), name)
  call('ZADD', K.waiting(queue), submitted, name)
  if line then call('ZADD', K.line(line), 'NX', call('INCR', K.clock()), name) end
  if not line or call('ZRANK', K.line(line), name) == 0 then send(name, queue, urgent) end
end

local function dequeue(name, queue)
  call('ZREM', K.waiting(queue), name)
  call('ZREM', K.sent(queue), name)
end

local function finish(name, state, reason)
  local key, time = K.job(name), now()
  local id, kb, meta, queue, line, payload, result, keep, was, submitted =
    unpack(call('HMGET', key, 'id', 'kb', 'meta', 'queue', 'line', 'payload', 'result', 'keep', 'state', 'submitted'))
  call('HSET', key, 'state', state, 'ended', time, 'error', reason or '')
  if was == 'queued' then dequeue(name, queue) else call('ZREM', K.running(), name) end
  if state == 'done' then
    call('UNLINK', K.blob(payload))
    local took = math.max(time - submitted, 1)
    call('HINCRBY', K.latency(), math.ceil(math.log(took) / math.log(4)), '1')
    call('HINCRBY', K.latency(), 'sum', took)
  else
    call('HDEL', key, 'token')
  end
  if state == 'failed' then
    call('ZADD', K.failed(), time, name)
  else
    call('EXPIRE', key, keep)
    call('EXPIRE', K.blob(result or payload), keep)
    call('ZADD', K.expiring(), time + keep * 1000, name)
  end
  call('HINCRBY', K.totals(), state, '1')
  call('XADD', K.events(), '*', 'id', id, 'kb', kb, 'state', state, 'meta', meta)

  if line then
    local first = call('ZRANK', K.line(line), name) == 0
    call('ZREM', K.line(line), name)
    local following = first and call('ZRANGE', K.line(line), 0, 0)[1]
    if following then send(following, call('HGET', K.job(following), 'queue')) end
  end
end

-- After an attempt that went wrong.
local function try_again(name, reason)
  if tonumber(call('HGET', K.job(name), 'attempts')) >= ATTEMPTS then
    finish(name, 'failed', reason)
    return 'failed'
  end
  call('HSET', K.job(name), 'error', reason)
  call('HINCRBY', K.totals(), 'retried', '1')
  enqueue(name, true)
  return 'queued'
end

local function is_active(state) return state == 'queued' or state == 'running' end

-- A job's two lines in the index. Escaped names hold no colon.
local function index_lines(name)
  local kb, id = string.match(name, '^(.-):(.*)$')
  return 'kb ' .. name, 'id ' .. id .. ':' .. kb
end

local function index(name)
  local by_kb, by_id = index_lines(name)
  call('ZADD', K.index(), 0, by_kb, 0, by_id)
end

local function unindex(name)
  call('ZREM', K.index(), index_lines(name))
  call('ZREM', K.expiring(), name)
end

-- Removes a job's record, if it has ended.
local function discard(name)
  local state, payload, result = unpack(call('HMGET', K.job(name), 'state', 'payload', 'result'))
  if is_active(state) then return end
  unindex(name)
  if not state then return end
  call('UNLINK', K.job(name), K.blob(result or payload))
  call('ZREM', K.failed(), name)
end
