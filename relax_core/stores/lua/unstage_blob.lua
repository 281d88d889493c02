-- Removes the chunks of a.record, unless it was published, which gave it its first chunk.
needs_no_room()
if call('HEXISTS', K.blob(a.record), '0') == 0 then call('UNLINK', K.blob(a.record)) end
call('SREM', K.staged(a.scope), a.record)
