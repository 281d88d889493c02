-- uses: knowledge
-- Counts and pins of the rows in ARGV[3], two 16-bit positions each in the names of ARGV[2].
local version = readable()
if not version then return false end

local kb, names, rows = a.kb, split(ARGV[2]), ARGV[3]
local pinned = call('EXISTS', K.pins(kb)) == 1
local fields, number, cells, n = {}, {}, {}, 0

local function found(row, field, count)
  if not number[field] then
    number[field] = ' ' .. #fields .. ' '
    fields[#fields + 1] = field
  end
  n = n + 1
  cells[n] = string.format('%d%s%s', row, number[field], count)
end

local last, others, asked = nil, {}, {}
local function read_pairs()
  if #others == 0 then return end
  for k, counts in ipairs(call('HMGET', K.pairs(kb, last), unpack(others))) do
    for labels, count in string.gmatch(counts or '', '%z([^\31]+\31[^\31]+)\31(%d+)') do found(asked[k], labels, count) end
  end
  others, asked = {}, {}
end

for row = 0, #rows / 4 - 1 do
  local i, i2, j, j2 = byte(rows, row * 4 + 1, row * 4 + 4)
  local node, other = names[i + i2 * 256 + 1], names[j + j2 * 256 + 1]
  if node == other then
    local counts = call('HGETALL', K.node(kb, node))
    for k = 1, #counts, 2 do found(row, counts[k], counts[k + 1]) end
    local pin = pinned and call('HGET', K.pins(kb), node)
    if pin then found(row, 'p' .. pin, '1') end
  else
    if node ~= last then read_pairs() end
    last = node
    others[#others + 1] = other
    asked[#others] = row
  end
end
read_pairs()

return {
  version, call('HLEN', K.entries(kb)), call('HGETALL', K.labels(kb)), call('HGET', K.entries(kb), a.id) or '',
  fields, table.concat(cells, ' '),
}
