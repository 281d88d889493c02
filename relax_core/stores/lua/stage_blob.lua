-- Writes ARGV[2] as chunk a.part of a job's payload or result, a.record, which is not published yet.
if a.force then needs_no_room() else needs_room() end
call('HSET', K.blob(a.record), tostring(a.part), ARGV[2])
call('EXPIRE', K.blob(a.record), a.ttl)
call('SADD', K.staged(a.scope), a.record)
call('EXPIRE', K.staged(a.scope), a.ttl)
