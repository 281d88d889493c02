-- From here on, code of an older format refuses the store. Returns its live workers instead, if there are any.
if format == FORMAT then return {} end
local workers = call('ZRANGEBYSCORE', K.workers(), now(), '+inf')
if #workers == 0 then
  needs_no_room()
  call('MSET', K.migrating(), format, K.format(), FORMAT)
end
return workers
