-- From here on, code of an older format refuses the store. Returns its live workers instead, if there are any.
if format == FORMAT then return {} end
local workers = call('ZRANGEBYSCORE', K.workers(), now(), '+inf')
if #workers == 0 then
  needs_no_room()
  -- An earlier release may have been killed in its own migration, which is then still to be finished.
  call('MSET', K.migrating(), migrating or format, K.format(), FORMAT)
end
return workers
