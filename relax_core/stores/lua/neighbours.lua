-- uses: knowledge
-- The a.most[k] most linked neighbours of each name in ARGV[2].
local version = readable()
if not version then return false end

local sizes, others, counts, n = {}, {}, {}, 0
for k, node in ipairs(split(ARGV[2])) do
  local links = a.most[k] > 0 and call('ZREVRANGE', K.links(a.kb, node), '0', a.most[k] - 1, 'WITHSCORES') or {}
  sizes[k] = #links / 2
  for at = 1, #links, 2 do
    n = n + 1
    others[n], counts[n] = links[at], links[at + 1]
  end
end
return {version, table.concat(sizes, ' '), table.concat(others, '\31'), table.concat(counts, ' ')}
