-- uses: records
-- a.action is take, renew or release, of the lease a.lease, which lasts a.ms.
needs_no_room()
if a.action == 'release' then return call('ZREM', K.leases(a.kb), a.lease) + call('HDEL', K.marks(a.kb), a.lease) end
if a.action == 'renew' then return call('ZADD', K.leases(a.kb), 'XX', now() + a.ms, a.lease) end
local live = live_leases()
if live.lock and not live[a.lease] and string.match(a.lease, '^%a+') == 'lock' then return false end
call('ZADD', K.leases(a.kb), now() + a.ms, a.lease)
return 1
