-- uses: knowledge
-- Dropping is pending work too: 'begin' hides the knowledge base, then its keys (ARGV[2] on) go in batches.
if not holds_lock() then return 'busy' end
needs_no_room()
renew_lock()
if a.step == 'begin' then
  call('DEL', K.pending(a.kb))
  call('HSET', K.pending(a.kb), 'drop', 0)
  call('SREM', K.kbs(), a.kb)
elseif a.step == 'end' then
  call('DEL', K.pending(a.kb))
end
for k = 2, #ARGV do
  if ARGV[k] ~= K.pending(a.kb) and ARGV[k] ~= K.lock(a.kb) then call('UNLINK', ARGV[k]) end
end
return 'ok'
