-- Removes the chunks of the record a.key, unless it was published, which gave it its first chunk.
needs_no_room()
if call('HEXISTS', a.key, '0') == 0 then call('UNLINK', a.key) end
