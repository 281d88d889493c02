-- uses: records
-- Takes away the leases that have lapsed, or all if a.revoke. Returns the owners whose records can go.
needs_no_room()
call('ZREMRANGEBYSCORE', K.leases(a.kb), '-inf', a.revoke and '+inf' or now())
return abandoned(live_leases())
