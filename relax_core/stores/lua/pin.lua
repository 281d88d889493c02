-- uses: knowledge
-- a.pins lists {node, label}; an empty label removes the pin.
if not may_change() then return 'busy' end
if a.adds then needs_room() else needs_no_room() end
for _, pin in ipairs(a.pins) do
  local old = call('HGET', K.pins(a.kb), pin[1])
  if old then
    add(K.labels(a.kb), old, '-1')
    call('HDEL', K.pins(a.kb), pin[1])
  end
  if pin[2] ~= '' then
    add(K.labels(a.kb), pin[2], '1')
    call('HSET', K.pins(a.kb), pin[1], pin[2])
  end
end
changed()
return 'ok'
