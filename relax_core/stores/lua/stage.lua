-- uses: records
-- Writes a.parts under the lease a.lease, unless that was revoked. a.mark names this write.
if is_revoked() then return false end
if a.force then needs_no_room() else needs_room() end
call('HSET', K.marks(a.kb), a.lease, a.mark)
count_bytes(write_parts(a.lease))
return 1
