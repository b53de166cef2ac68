-- Applies one kind of change to the stream KEYS[1]. ARGV[1] names the kind.
local key, kind = KEYS[1], ARGV[1]

-- An entry whose id is not past this site's last one gets a new id, so that no
-- reader here has already gone by it. There is an entry or a trim for each of
-- KEYS, and the reply has the offsets of those that were refused.
if kind == 'xadd' then
  local pcall, argv, i, refused = redis.pcall, ARGV, 2, {}
  -- Most trims repeat an id that is known to have nothing before it.
  local floor = {}

  -- Removes the entries before an id, but leaves at least keep. It reads only what it removes.
  local function trim(stream, id, keep, ...)
    local length = pcall('XLEN', stream)
    if type(length) == 'table' then return false end
    while length > keep do
      local found = #redis.call('XRANGE', stream, '-', '(' .. id, 'COUNT', math.min(length - keep, 100))
      if found == 0 then
        floor[stream] = id
        break
      end
      length = length - found
      redis.call('XTRIM', stream, 'MAXLEN', string.format('%d', length), ...)
    end
    return true
  end

  for n, stream in ipairs(KEYS) do
    local id, count = argv[i], tonumber(argv[i + 1])
    local last, done = i + 1 + math.abs(count)
    if count < 0 then
      done = floor[stream] == id or trim(stream, id, tonumber(argv[i + 2]), unpack(argv, i + 3, last))
    else
      done = type(pcall('XADD', stream, id, unpack(argv, i + 2, last))) ~= 'table'
        or type(pcall('XADD', stream, '*', unpack(argv, i + 2, last))) ~= 'table'
    end
    if not done then refused[#refused + 1] = n - 1 end
    i = last + 1
  end
  return refused
end

-- Ids are compared as text, since Lua's numbers would round them.
local function after(a, b)
  local function padded(id) return (id:gsub('%d+', function(n) return string.rep('0', 20 - #n) .. n end)) end
  return padded(a) > padded(b)
end

-- The two halves of addLarge.
if kind == 'aside' then
  local info = redis.call('XINFO', 'STREAM', key)
  for i = 1, #info, 2 do
    if info[i] == 'last-generated-id' and not after(ARGV[2], info[i + 1]) then redis.call('RENAME', key, KEYS[2]) end
  end
  return 0
elseif kind == 'back' then
  if redis.call('EXISTS', KEYS[2]) == 1 then redis.call('RENAME', KEYS[2], key) end
  return 0
end

-- The second half of a guard: a digest of an entry's content, or nothing.
local function digest(entry)
  if not entry then return '' end
  local parts = {}
  for i, item in ipairs(entry[2]) do parts[i] = #item .. ':' .. item end
  return redis.sha1hex(table.concat(parts)):sub(1, 16)
end

if kind == 'stream command' then
  local id, wanted = ARGV[2]:match('^(.*) (%x*)$')
  if digest(redis.call('XRANGE', key, id, id)[1]) == wanted then redis.call(unpack(ARGV, 3)) end
  return 0
end

-- A group moves on only over the very entries that were delivered at the origin.
local group, consumer, noack, count, last = ARGV[2], ARGV[3], ARGV[4], #ARGV - 4
redis.call('XGROUP', 'CREATECONSUMER', key, group, consumer)
if count == 0 then return 0 end
for _, info in ipairs(redis.call('XINFO', 'GROUPS', key)) do
  if info[2] == group then last = info[8] end
end
-- Those that the group has gone by here need no delivering.
local skipped, same = 0, 0
while skipped < count and not after(ARGV[5 + skipped]:match('^%S*'), last) do skipped = skipped + 1 end
if skipped == count then return 0 end
for i, entry in ipairs(redis.call('XRANGE', key, '(' .. last, '+', 'COUNT', count - skipped)) do
  if entry[1] .. ' ' .. digest(entry) ~= ARGV[4 + skipped + i] then break end
  same = i
end
if same > 0 and noack == '' then
  redis.call('XREADGROUP', 'GROUP', group, consumer, 'COUNT', same, 'STREAMS', key, '>')
elseif same > 0 then
  redis.call('XREADGROUP', 'GROUP', group, consumer, 'COUNT', same, 'NOACK', 'STREAMS', key, '>')
end
return 0
