-- uses: jobs
-- Records a job and sends its message, or says why not. ARGV[2] is the payload's first chunk.
local key = K.job(a.name)
local state, digest, settings, payload, seen =
  unpack(call('HMGET', key, 'state', 'digest', 'settings', 'payload', 'kb_version'))
if payload == a.record then return 'ok' end

local entry = a.learns and call('HGET', K.entries(a.learns), a.fields.id)
if a.reads then a.fields.kb_version = call('GET', K.version(a.reads)) or '0' end
local same = digest == a.fields.digest and settings == a.fields.settings
local function is_content(stored) return stored == a.fields.digest or stored == a.first_digest end
if not a.replace then
  if state and not is_content(digest) and state ~= 'failed' and state ~= 'cancelled' then return 'conflict' end
  if entry and not is_content(string.match(entry, '%S+')) then return 'conflict' end
  local current = not a.reads or seen == a.fields.kb_version
  if same and state == 'done' and current and (entry or not a.learns) then return 'ok' end
end
if is_active(state) then
  -- Format 1 queued this task, and hashed its settings in another way.
  if digest == a.first_digest and not a.replace then return 'ok' end
  return same and (not a.replace or call('HGET', key, 'replace') == '1') and 'ok' or 'active'
end
if call('ZCARD', K.waiting(a.fields.queue)) >= a.backlog then return 'backlog' end
if not is_staged(K.blob(a.record), a.parts) then return 'unstaged' end

needs_room()
discard(a.name)
publish(K.blob(a.record), a.parts, ARGV[2])
local fields = {'payload', a.record, 'attempts', '0', 'submitted', now()}
for field, value in pairs(a.fields) do
  fields[#fields + 1] = field
  fields[#fields + 1] = value
end
call('HSET', key, unpack(fields))
call('SADD', K.queues(), a.fields.queue)
enqueue(a.name)
return 'ok'
