-- The head, records and leases of the knowledge base a.kb. stores/base.py gives their rules.
-- A record that is not published is listed under an owner: the lease that staged it, or one of these two.
local DEAD, DROPPED = 'dead', 'dropped'
-- A swap that has more dead records than this leaves them to `collect`.
local REMOVED_AT_ONCE = 100

-- The tokens of the leases that have not expired, and their kinds, as one set.
local function live_leases()
  local live = {}
  if call('EXISTS', K.leases(a.kb)) == 1 then
    for _, token in ipairs(call('ZRANGEBYSCORE', K.leases(a.kb), now(), '+inf')) do
      live[token], live[string.match(token, '^%a+')] = true, true
    end
  end
  return live
end

local function abandoned(live)
  local owners = {}
  for _, owner in ipairs(call('SMEMBERS', K.owners(a.kb))) do
    if not live[owner] and not (owner == DEAD and live.read) then owners[#owners + 1] = owner end
  end
  return owners
end

local function flags(live)
  return live.lock and 1 or 0, #abandoned(live)
end

-- The head itself is left out if it has the version `known`.
local function stored(known)
  local version = call('HGET', K.head(a.kb), 'version')
  local head = version ~= known and call('HGET', K.head(a.kb), 'head')
  local locked, collectable = flags(live_leases())
  return {version or '', head or '', locked, collectable, call('HGET', K.journal(a.kb), 'last') or '0'}
end

local function set_aside(record, owner)
  call('HSET', K.unpublished(a.kb, owner), record, '')
  call('SADD', K.owners(a.kb), owner)
end

local function count_bytes(added)
  if call('INCRBY', K.bytes(a.kb), string.format('%d', added)) == 0 then call('DEL', K.bytes(a.kb)) end
end

-- a.parts lists {record, number}, and their bytes are ARGV[2] on. Returns how many bytes are new.
local function write_parts(owner)
  local added, total = {}, 0
  for k, part in ipairs(a.parts) do
    local record, data = part[1], ARGV[k + 1]
    added[record] = (added[record] or 0) + #data * call('HSET', K.record(a.kb, record), part[2], data)
  end
  for record, bytes in pairs(added) do
    call('HINCRBY', K.records(a.kb), record, string.format('%d', bytes))
    if owner then set_aside(record, owner) end
    total = total + bytes
  end
  return total
end

-- Returns how many bytes they held.
local function remove(records)
  local total = 0
  for _, record in ipairs(records) do
    total = total + (call('HGET', K.records(a.kb), record) or 0)
    call('HDEL', K.records(a.kb), record)
    call('UNLINK', K.record(a.kb, record))
  end
  return total
end

-- A lease also ends if its last staged write, a.previous, is not here: a failover may have lost it.
local function is_revoked()
  if not a.lease then return false end
  local mark = call('HGET', K.marks(a.kb), a.lease) or nil
  return not call('ZSCORE', K.leases(a.kb), a.lease) or not (mark == a.previous or (mark and mark == a.mark))
end

-- Compare-and-swap: puts the head, which follows the parts in ARGV, in the place of version a.expected. `a` is a Swap.
local function swap()
  local version, live = call('HGET', K.head(a.kb), 'version') or '', live_leases()
  if version == a.version then return {'ok', flags(live)} end
  if is_revoked() then return {'revoked'} end
  if version ~= a.expected then return {'moved', stored()} end

  if a.force then needs_no_room() else needs_room() end
  local added = write_parts()
  call('HSET', K.head(a.kb), 'version', a.version, 'head', ARGV[#a.parts + 2])
  if version == '' then call('SADD', K.bases(), a.kb) end
  if a.lease then
    call('UNLINK', K.unpublished(a.kb, a.lease))
    call('SREM', K.owners(a.kb), a.lease)
  end
  if live.read or #a.dead > REMOVED_AT_ONCE then
    for _, record in ipairs(a.dead) do set_aside(record, DEAD) end
  else
    added = added - remove(a.dead)
  end
  count_bytes(added)
  return {'ok', flags(live)}
end
