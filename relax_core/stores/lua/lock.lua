-- uses: knowledge
-- Takes the knowledge base's lock and returns the work left pending, or gives it up.
if a.release then
  if holds_lock() then call('DEL', K.lock(a.kb)) end
  return false
end
if not holds_lock() and call('EXISTS', K.lock(a.kb)) == 1 then return false end
needs_no_room()
call('SET', K.lock(a.kb), a.token, 'PX', a.ms)
return {call('HGETALL', K.pending(a.kb))}
