-- uses: records
-- Removes a.records, which a.owner has abandoned.
needs_no_room()
count_bytes(-remove(a.records))
for _, record in ipairs(a.records) do call('HDEL', K.unpublished(a.kb, a.owner), record) end
if call('EXISTS', K.unpublished(a.kb, a.owner)) == 0 then call('SREM', K.owners(a.kb), a.owner) end
