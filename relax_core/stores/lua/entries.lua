-- uses: knowledge
-- The lines a.first to a.last of the index, as task id and entry.
local version = readable()
if not version then return false end

local lines = {}
for k, id in ipairs(call('ZRANGE', K.order(a.kb), a.first, a.last)) do
  lines[k] = {id, call('HGET', K.entries(a.kb), id)}
end
return {version, lines}
