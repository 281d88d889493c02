-- uses: records
-- Revokes the leases that have expired, or all if a.revoke. Returns the owners whose records can go.
needs_no_room()
call('ZREMRANGEBYSCORE', K.leases(a.kb), '-inf', a.revoke and '+inf' or now())
for _, token in ipairs(call('HKEYS', K.marks(a.kb))) do
  if not call('ZSCORE', K.leases(a.kb), token) then call('HDEL', K.marks(a.kb), token) end
end
return abandoned(live_leases())
