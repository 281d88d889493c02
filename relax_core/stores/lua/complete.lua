-- uses: records jobs claims
-- Completes the job a.job and, if a.kb, makes a swap: both or neither. The last of ARGV is the result's first chunk.
-- With a.following it then claims the next job. A second call does not, and `claim` finds that job by its token.
local job = a.job
local state, token = unpack(call('HMGET', K.job(job.name), 'state', 'token'))
if token ~= job.token then return {'lost'} end
if state == 'done' then return {'ok'} end
if not is_staged(K.blob(job.record), job.parts) then return {'unstaged'} end

local reply = {'ok'}
if a.kb then reply = swap() else needs_room() end
if reply[1] == 'ok' then
  publish(K.blob(job.record), job.parts, ARGV[#ARGV])
  call('HSET', K.job(job.name), 'result', job.record)
  finish(job.name, 'done')
  local claimed = a.following and claim(a.following, a.version)
  if claimed then return {'followed', reply, claimed} end
end
return reply
