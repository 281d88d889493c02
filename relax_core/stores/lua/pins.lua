-- uses: knowledge
-- One page of the pins.
local version = readable()
if not version then return false end
return {version, call('HSCAN', K.pins(a.kb), a.cursor, 'COUNT', 2000)}
