-- A dummy write, to test that writes work or to wait for replicas. Unless a.force, a full Redis refuses it.
if a.force then needs_no_room() else needs_room() end
return call('INCR', K.clock())
