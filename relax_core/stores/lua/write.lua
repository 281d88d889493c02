-- A write that changes nothing of meaning. Unless a.force, a full Redis refuses it.
if a.force then needs_no_room() else needs_room() end
return call('INCR', K.clock())
