-- uses: jobs
-- What an operator may do to a job. Returns the state that it had.
local key = K.job(a.name)
local state, payload, result = unpack(call('HMGET', key, 'state', 'payload', 'result'))
if a.action == 'cancel' and (is_active(state) or state == 'failed') then
  needs_no_room()
  call('ZREM', K.failed(), a.name)
  call('HDEL', key, 'refused')
  finish(a.name, 'cancelled', state == 'failed' and a.dismissed .. (call('HGET', key, 'error') or ''))
elseif a.action == 'retry' and (state == 'failed' or state == 'cancelled') then
  if call('EXISTS', K.blob(payload)) == 0 then return 'emptied' end
  needs_room()
  call('PERSIST', key)
  call('PERSIST', K.blob(payload))
  call('ZREM', K.failed(), a.name)
  call('HDEL', key, 'error', 'refused', 'fix')
  call('HSET', key, 'attempts', '0', 'submitted', now())
  enqueue(a.name)
elseif a.action == 'discard' then
  discard(a.name)
elseif a.action == 'drop' and not is_active(state) then
  discard(a.name)
elseif a.action == 'drop' then
  -- The record stays, so that whoever waits for the job is told.
  needs_no_room()
  finish(a.name, 'cancelled', a.error)
  call('UNLINK', K.blob(payload))
elseif a.action == 'rewrite' then
  -- Swaps the job's result or payload, a.old, for the blob a.record, whose first chunk is ARGV[2].
  if (result or payload) ~= a.old or not is_staged(K.blob(a.record), a.parts) then return false end
  needs_no_room()
  publish(K.blob(a.record), a.parts, ARGV[2])
  local left = call('PTTL', key)
  if left > 0 then call('PEXPIRE', K.blob(a.record), left) end
  call('HSET', key, result and 'result' or 'payload', a.record, 'error', a.error)
  call('UNLINK', K.blob(a.old))
  if state == 'running' then
    -- Its worker has the old payload.
    call('HINCRBY', key, 'attempts', '-1')
    enqueue(a.name, true)
  end
elseif a.action == 'index' and state then
  needs_no_room()
  index(a.name)
  local left = call('PTTL', key)
  if left > 0 then call('ZADD', K.expiring(), now() + left, a.name) end
  if state == 'queued' then
    -- For a migration. a.ticket is its place in the queue, unless it waits for an earlier ordered job.
    local queue = call('HGET', key, 'queue')
    call('SADD', K.backlog(queue, kb_of(a.name)), a.name)
    if a.ticket then make_ready(a.name, queue, a.ticket) end
  end
end
return state
