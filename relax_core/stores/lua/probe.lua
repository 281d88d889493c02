-- uses: jobs
-- A worker's health probe. Without a.answer, it sends the message a.probe unless one is waiting, and returns the
-- last answer. The pool process that gets that message calls this with a.answer.
needs_no_room()
if a.answer then return call('SET', K.probed(a.probe), a.answer, 'PX', a.ms) end
local key = K.messages(a.probe)
if a.send and call('EXISTS', key) == 0 then
  call('LPUSH', key, message(PROBE, a.probe, key, string.format('%d', call('INCR', K.clock()))))
  call('PEXPIRE', key, a.ms)
end
return call('GETDEL', K.probed(a.probe))
