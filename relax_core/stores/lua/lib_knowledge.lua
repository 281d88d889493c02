-- Keys: version, lock, pending, entries, labels, pins, node, pairs and links, of the knowledge base a.kb.
local byte = string.byte

local function split(joined)
  local names, n = {}, 0
  for name in string.gmatch(joined, '[^\31]+') do
    n = n + 1
    names[n] = name
  end
  return names
end

-- Whether the caller has the lock, which is then renewed.
local function holds_lock()
  return a.token and call('GET', K.lock(a.kb)) == a.token
end

local function renew_lock()
  call('PEXPIRE', K.lock(a.kb), a.ms)
end

-- A change needs the lock, or that nobody has it; and no fold may be half done.
local function may_change()
  return (call('GET', K.lock(a.kb)) or nil) == a.token and call('EXISTS', K.pending(a.kb)) == 0
end

-- The version, if the knowledge base is whole and is as the reader last saw it.
local function readable()
  local version = call('GET', K.version(a.kb)) or '0'
  if call('EXISTS', K.pending(a.kb)) == 1 or (a.version and a.version ~= version) then return nil end
  if holds_lock() then renew_lock() end
  return version
end

local function changed()
  if call('EXISTS', K.entries(a.kb), K.pins(a.kb)) > 0 then
    call('SET', K.version(a.kb), call('INCR', K.clock()))
    call('SADD', K.kbs(), a.kb)
  else
    call('DEL', K.version(a.kb))
    call('SREM', K.kbs(), a.kb)
  end
end

-- sign is the text '1' or '-1', since Redis is slow to format a Lua number.
local function add(key, field, sign)
  if call('HINCRBY', key, field, sign) == 0 then call('HDEL', key, field) end
end

local function link(key, other, sign)
  if call('ZINCRBY', key, sign, other) == '0' then call('ZREM', key, other) end
end

local function recounted(counts, labels, sign)
  local start = '\0' .. labels .. '\31'
  local first, last = string.find(counts, start, 1, true)
  if not first then return counts .. start .. sign end
  local count = string.match(counts, '^%d+', last + 1)
  local changed = count + sign
  return string.sub(counts, 1, first - 1) .. (changed > 0 and start .. changed or '') .. string.sub(counts, last + 1 + #count)
end

-- Counts the pairs of one node in two commands. A key for each pair would take twice the memory.
local function count_pairs(node, others, labels, sign)
  if #others == 0 then return end
  local key, fields = K.pairs(a.kb, node), {}
  for k, counts in ipairs(call('HMGET', key, unpack(others))) do
    counts = recounted(counts or '', labels[k], sign)
    if counts == '' then
      call('HDEL', key, others[k])
    else
      fields[#fields + 1] = others[k]
      fields[#fields + 1] = counts
    end
  end
  if #fields > 0 then call('HSET', key, unpack(fields)) end
end

-- rows holds five 16-bit numbers a row: see Contribution.rows. A node's pairs are adjacent.
local function fold(joined, rows, labels, sign)
  local kb, names = a.kb, split(joined)
  local last, links, others, ended = nil, nil, {}, {}
  for at = 1, #rows, 10 do
    local i, i2, j, j2, u, u2, v, v2, w, w2 = byte(rows, at, at + 9)
    local node, other = names[i + i2 * 256 + 1], names[j + j2 * 256 + 1]
    u, v, w = labels[u + u2 * 256], labels[v + v2 * 256], w + w2 * 256
    if node == other then
      local key = K.node(kb, node)
      if u then add(key, 'f' .. u, sign) end
      if v then add(key, 'k' .. v, sign) end
      if w > 0 then add(key, 'o' .. labels[w], sign) end
    else
      if node ~= last then
        count_pairs(last, others, ended, sign)
        last, links, others, ended = node, K.links(kb, node), {}, {}
      end
      if u and v then
        others[#others + 1] = other
        ended[#others] = u .. '\31' .. v
      end
      if w > 0 then
        link(links, other, sign)
        link(K.links(kb, other), node, sign)
      end
    end
  end
  count_pairs(last, others, ended, sign)
end
