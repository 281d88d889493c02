-- uses: jobs
-- Records a job and sends its message, if its record still has the a.state and a.payload that the caller read.
-- ARGV[2] is the first chunk of its payload, a.record.
local key = K.job(a.name)
local state, payload = unpack(call('HMGET', key, 'state', 'payload'))
if payload == a.record then return 'ok' end
if (state or nil) ~= a.state or (payload or nil) ~= a.payload then return 'moved' end
if call('SCARD', K.backlog(a.fields.queue, kb_of(a.name))) >= a.backlog then return 'backlog' end
if not is_staged(K.blob(a.record), a.parts) then return 'unstaged' end

needs_room()
-- A running job starts again: its holder loses the token below.
if state == 'running' then call('UNLINK', K.blob(payload)) else discard(a.name) end
publish(K.blob(a.record), a.parts, ARGV[2])
local fields = {'payload', a.record, 'attempts', '0', 'submitted', now()}
for field, value in pairs(a.fields) do
  fields[#fields + 1] = field
  fields[#fields + 1] = value
end
call('HSET', key, unpack(fields))
index(a.name)
call('SADD', K.queues(), a.fields.queue)
enqueue(a.name)
return 'ok'
