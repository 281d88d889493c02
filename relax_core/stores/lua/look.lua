-- uses: knowledge
-- Counts and pins of the rows in ARGV[3], two 16-bit positions each in the names of ARGV[2].
local version = readable()
if not version then return false end

local kb, names, rows = a.kb, split(ARGV[2]), ARGV[3]
local pinned = call('EXISTS', K.pins(kb)) == 1
local fields, number, cells, n = {}, {}, {}, 0

local function found(row, field, count)
  if not number[field] then
    number[field] = tostring(#fields)
    fields[#fields + 1] = field
  end
  cells[n + 1], cells[n + 2], cells[n + 3] = row, number[field], count
  n = n + 3
end

for row = 0, #rows / 4 - 1 do
  local i, i2, j, j2 = byte(rows, row * 4 + 1, row * 4 + 4)
  local node, other = names[i + i2 * 256 + 1], names[j + j2 * 256 + 1]
  local counts = call('HGETALL', node == other and K.node(kb, node) or K.pair(kb, node, other))
  local text = string.format('%d', row)
  for k = 1, #counts, 2 do found(text, counts[k], counts[k + 1]) end
  local pin = pinned and node == other and call('HGET', K.pins(kb), node)
  if pin then found(text, 'p' .. pin, '1') end
end

return {
  version, call('HLEN', K.entries(kb)), call('HGETALL', K.labels(kb)), call('HGET', K.entries(kb), a.id) or '',
  fields, table.concat(cells, ' '),
}
