-- A job's transitions. It has a fencing token only while it runs, and once it is done.
local ATTEMPTS = 3
local LONGEST_KEPT = 100 * 365 * 24 * 3600

-- Escaped names hold no colon.
local function kb_of(name) return string.match(name, '^[^:]*') end

local function wake(queue)
  local key = K.messages(queue)
  call('LPUSH', key, message(RUN, queue, key, string.format('%d', call('INCR', K.clock()))))
end

-- Lets a job start, after the others of its knowledge base; or before them, with a sequence number under 0.
local function make_ready(name, queue, sequence)
  sequence = sequence or call('INCR', K.clock())
  call('ZADD', K.ready(queue, kb_of(name)), sequence, name)
  call('ZADD', K.turns(queue), sequence < 0 and 'LT' or 'NX', sequence, kb_of(name))
  wake(queue)
end

-- An ordered job is made ready only when it is first in `line`, its knowledge base's FIFO queue.
local function enqueue(name, urgent)
  local key = K.job(name)
  local queue, line, submitted = unpack(call('HMGET', key, 'queue', 'line', 'submitted'))
  call('HSET', key, 'state', 'queued')
  call('HDEL', key, 'token', 'worker', 'progress', 'started', 'ended')
  call('ZREM', K.running(), name)
  call('ZADD', K.waiting(queue), submitted, name)
  call('SADD', K.backlog(queue, kb_of(name)), name)
  if line then call('ZADD', K.line(line), 'NX', call('INCR', K.clock()), name) end
  if not line or call('ZRANK', K.line(line), name) == 0 then make_ready(name, queue, urgent and -call('INCR', K.clock())) end
end

local function dequeue(name, queue)
  local kb = kb_of(name)
  call('ZREM', K.waiting(queue), name)
  call('SREM', K.backlog(queue, kb), name)
  call('ZREM', K.ready(queue, kb), name)
  if call('EXISTS', K.ready(queue, kb)) == 0 then call('ZREM', K.turns(queue), kb) end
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
    keep = string.format('%d', math.min(tonumber(keep), LONGEST_KEPT))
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
    if following then make_ready(following, call('HGET', K.job(following), 'queue')) end
  end
end

-- After a failed attempt.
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

-- A job's two entries in the index.
local function index_entries(name)
  local kb, id = string.match(name, '^(.-):(.*)$')
  return 'kb ' .. name, 'id ' .. id .. ':' .. kb
end

local function index(name)
  local by_kb, by_id = index_entries(name)
  call('ZADD', K.index(), 0, by_kb, 0, by_id)
end

local function unindex(name)
  call('ZREM', K.index(), index_entries(name))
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
