-- uses: records
-- The fields of a Stored.
local version, head = unpack(call('HMGET', K.head(a.kb), 'version', 'head'))
return {version or '', head or '', flags(live_leases())}
