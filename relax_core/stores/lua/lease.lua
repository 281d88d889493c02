-- uses: knowledge
-- Takes the knowledge base's lease and returns the work left pending, or gives it up.
if a.release then
  if holds_lease() then call('DEL', K.lease(a.kb)) end
  return false
end
if not holds_lease() and call('EXISTS', K.lease(a.kb)) == 1 then return false end
needs_no_room()
call('SET', K.lease(a.kb), a.token, 'PX', a.ms)
return {call('HGETALL', K.pending(a.kb))}
