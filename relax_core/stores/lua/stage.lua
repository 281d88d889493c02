-- Writes one chunk of a record that is not published yet.
needs_room()
call('HSET', a.key, tostring(a.part), ARGV[2])
call('EXPIRE', a.key, a.ttl)
