-- uses: records
-- Renaming the list of records sets them all aside in one step, however many there are.
needs_no_room()
call('DEL', K.head(a.kb), K.leases(a.kb), K.marks(a.kb), K.bytes(a.kb), K.reserved(a.kb))
call('UNLINK', K.journal(a.kb), K.entries(a.kb), K.logs(a.kb))
call('SREM', K.bases(), a.kb)
if call('EXISTS', K.records(a.kb)) == 1 then
  local owner = DROPPED .. call('INCR', K.clock())
  call('RENAME', K.records(a.kb), K.unpublished(a.kb, owner))
  call('SADD', K.owners(a.kb), owner)
end
