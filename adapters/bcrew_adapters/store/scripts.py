"""The Lua scripts that make each of the Redis store's changes atomic.

The client resends a command whose answer was lost, so every script must be safe to run twice. The
exceptions are `TALLY` and `RUN`, which then count twice.
"""

from bcrew_adapters.store.postings import BLOCK_SLOTS, DIRECTORY, FIRST_MARK

# `redis_index` lists the keys, and `postings` explains them.
_INDEX = f"""
local function run(commands)
  for _, command in ipairs(commands) do redis.call(unpack(command)) end
end
local function without(text, part)
  local first, last = string.find(text, part, 1, true)
  return first and string.sub(text, 1, first - 1) .. string.sub(text, last + 1)
end
local function unquote(source)
  local quotes = redis.call('HGETALL', 'bcrew:quotes:' .. source)
  for i = 1, #quotes, 2 do
    local log, quote = 'bcrew:log:' .. quotes[i], quotes[i + 1]
    local old = redis.call('LINDEX', log, 0) or ''
    local new = without(old, quote .. ',') or without(old, ',' .. quote) or without(old, quote)
    if new then redis.call('LSET', log, 0, new) end
  end
  redis.call('DEL', 'bcrew:quotes:' .. source)
end
local function place_of(it)
  local code = {FIRST_MARK} + it.slot % {BLOCK_SLOTS}
  local mark = string.char(192 + math.floor(code / 64), 128 + code % 64)
  return 'bcrew:postings:' .. it.team .. ':' .. math.floor(it.slot / {BLOCK_SLOTS}), mark
end
local function unindex(id)
  local record = redis.call('HGET', 'bcrew:indexed', id)
  if not record or record == '' then return end
  local it = cjson.decode(record)
  local key, mark = place_of(it)
  local function remove(field, posting)
    local marks = without(redis.call('HGET', key, field) or '', posting)
    if marks == '' then redis.call('HDEL', key, field)
    elseif marks then redis.call('HSET', key, field, marks) end
  end
  remove('{DIRECTORY}', mark .. it.line)
  for term in string.gmatch(it.terms, '[^ ]+') do remove(term, mark) end
  redis.call('HSET', 'bcrew:indexed', id, '')
  redis.call('HDEL', 'bcrew:entries', id)
  return it.slot
end
local function enqueue(id, number)
  redis.call('ZADD', 'bcrew:unindexed', number, id)
  if redis.call('HEXISTS', 'bcrew:indexed', id) == 0 then
    redis.call('HSET', 'bcrew:indexed', id, '')
  end
end
"""
# A script that writes events takes their effects on the index off the front of ARGV.
_EFFECTS = f"""{_INDEX}
local effects = cjson.decode(table.remove(ARGV, 1))
local function take_effect()
  run(effects.commands)
  if effects.unquote then unquote(ARGV[1]) end
  if effects.enqueue then enqueue(ARGV[1], redis.call('INCRBY', 'bcrew:changes', 1)) end
end
"""

# ARGV[6] is the time of the review, or empty. The last key is the sorted set of those times.
_WRITE = """
for i = 7, last do redis.call('RPUSH', KEYS[1], ARGV[i]) end
if ARGV[6] == '' then redis.call('ZREM', KEYS[#KEYS], ARGV[1])
else redis.call('ZADD', KEYS[#KEYS], ARGV[6], ARGV[1]) end
redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
redis.call(ARGV[3] == '1' and 'SADD' or 'SREM', KEYS[3], ARGV[1])
take_effect()
return 'ok'
"""
# The keys of its replies come after the records, and then their number.
CREATE = f"""{_EFFECTS}
if redis.call('EXISTS', KEYS[1]) == 1 then
  return redis.call('GET', KEYS[5]) == ARGV[5] and 'ok' or 'taken'
end
redis.call('SET', KEYS[5], ARGV[5], 'EX', 60)
if ARGV[4] ~= '' then redis.call('HSET', KEYS[4], ARGV[4], ARGV[1]) end
for i = 1, tonumber(ARGV[#ARGV]) do redis.call('SADD', KEYS[6], ARGV[#ARGV - i]) end
local last = #ARGV - tonumber(ARGV[#ARGV]) - 1
{_WRITE}"""
APPEND = f"""{_EFFECTS}
if redis.call('HGET', KEYS[4], ARGV[1]) ~= ARGV[4] then return 'fenced' end
local length = redis.call('LLEN', KEYS[1])
-- Redis has lost its last writes, so the runner must start again from what is left.
if length < tonumber(ARGV[5]) then return 'fenced' end
if length > tonumber(ARGV[5]) then
  return redis.call('LINDEX', KEYS[1], ARGV[5]) == ARGV[7] and 'ok' or 'stale'
end
local last = #ARGV
{_WRITE}"""
# ARGV[5] is the length that the log must have, or 0. Any pairs after it are records to rewrite.
ADD = f"""{_EFFECTS}
local length = redis.call('LLEN', KEYS[1])
if length == 0 or redis.call('SISMEMBER', KEYS[2], ARGV[2]) == 1 then return 'known' end
if ARGV[5] ~= '0' and length ~= tonumber(ARGV[5]) then return 'stale' end
redis.call('SADD', KEYS[2], ARGV[2])
for i = 6, #ARGV, 2 do redis.call('LSET', KEYS[1], ARGV[i], ARGV[i + 1]) end
redis.call('RPUSH', KEYS[1], ARGV[3])
redis.call('SADD', KEYS[3], ARGV[1])
if #ARGV > 5 then unindex(ARGV[1]) end
take_effect()
redis.call('PUBLISH', ARGV[4], ARGV[1])
return 'ok'
"""
USE_UP = """
return redis.call('EXISTS', KEYS[1]) == 0 and 1 or redis.call('SADD', KEYS[2], ARGV[1])
"""
CLAIM = """
return redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HINCRBY', KEYS[2], ARGV[1], 1) or 0
"""
# ARGV has the id, its thread, the debate before it there, and then those that it quotes.
# A Redis that is full runs a script only if its first write frees memory.
DELETE = f"""{_INDEX}
redis.call('DEL', KEYS[1], KEYS[2], KEYS[3])
unindex(ARGV[1])
unquote(ARGV[1])
for i = 4, #ARGV do redis.call('HDEL', 'bcrew:quotes:' .. ARGV[i], ARGV[1]) end
redis.call('HDEL', 'bcrew:indexed', ARGV[1])
redis.call('HDEL', 'bcrew:outcomes', ARGV[1])
redis.call('ZREM', 'bcrew:unindexed', ARGV[1])
redis.call('SREM', 'bcrew:counted', ARGV[1])
redis.call('HDEL', KEYS[4], ARGV[1])
redis.call('HDEL', KEYS[5], ARGV[1])
redis.call('SREM', KEYS[6], ARGV[1])
redis.call('ZREM', KEYS[8], ARGV[1])
if redis.call('HGET', KEYS[7], ARGV[2]) ~= ARGV[1] then return end
if redis.call('HEXISTS', KEYS[5], ARGV[3]) == 1 then redis.call('HSET', KEYS[7], ARGV[2], ARGV[3])
else redis.call('HDEL', KEYS[7], ARGV[2]) end
"""
# The keys to change come first, and then those with a limit. Each has its number in ARGV.
TALLY = """
local changed, amount, life = tonumber(ARGV[1]), ARGV[2], ARGV[3]
local function count(i, change)
  redis.call('INCRBY', KEYS[i], change)
  redis.call('EXPIRE', KEYS[i], life)
end
for i = 1, changed do count(i, ARGV[3 + i]) end
for i = changed + 1, #KEYS do
  if (redis.call('GET', KEYS[i]) or 0) + amount > tonumber(ARGV[3 + i]) then return i - changed end
end
for i = changed + 1, #KEYS do count(i, amount) end
return 0
"""
HOLD = """
local holder, now, ends, most = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
local full = most > 0 and redis.call('ZCARD', KEYS[1]) >= most
if full and not redis.call('ZSCORE', KEYS[1], holder) then return 0 end
redis.call('ZADD', KEYS[1], ends, holder)
redis.call('EXPIRE', KEYS[1], ARGV[5])
return 1
"""
RAISE = """
local old = redis.call('GET', KEYS[1]) or '0'
if tonumber(old) >= tonumber(ARGV[1]) then return old end
redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])
return ARGV[1]
"""
# Queues one page of the debates that an older version stored. Returns the next cursor.
ADOPT = f"""{_INDEX}
if redis.call('HLEN', 'bcrew:cards') <= redis.call('HLEN', 'bcrew:indexed') then return '0' end
local page = redis.call('HSCAN', 'bcrew:cards', ARGV[1], 'COUNT', 1000)
for i = 1, #page[2], 2 do
  if redis.call('HEXISTS', 'bcrew:indexed', page[2][i]) == 0 then enqueue(page[2][i], 0) end
end
return tostring(page[1])
"""
# A batch's postings are gathered first, and then written with few commands.
PUT = f"""{_INDEX}
local blocks = {{}}
local function gather(it)
  local key, mark = place_of(it)
  local block = blocks[key] or {{}}
  blocks[key] = block
  block['{DIRECTORY}'] = (block['{DIRECTORY}'] or '') .. mark .. it.line
  for term in string.gmatch(it.terms, '[^ ]+') do block[term] = (block[term] or '') .. mark end
end
local function post(key, block, fields)
  local old, new = redis.call('HMGET', key, unpack(fields)), {{}}
  for i, field in ipairs(fields) do
    new[2 * i - 1], new[2 * i] = field, (old[i] or '') .. block[field]
  end
  redis.call('HSET', key, unpack(new))
end
for _, it in ipairs(cjson.decode(ARGV[1])) do
  if tonumber(redis.call('ZSCORE', 'bcrew:unindexed', it.id) or -1) == it.number then
    local slot = unindex(it.id)
    if it.team then
      slot = slot or redis.call('HINCRBY', 'bcrew:slots', it.team, 1) - 1
      local kept = {{team = it.team, slot = slot, line = it.line, terms = it.terms}}
      redis.call('HSET', 'bcrew:indexed', it.id, cjson.encode(kept))
      redis.call('HSET', 'bcrew:entries', it.id, it.entry)
      gather(kept)
    end
    if #it.commands > 0 and redis.call('SADD', 'bcrew:counted', it.id) == 1 then
      run(it.commands)
    end
    redis.call('ZREM', 'bcrew:unindexed', it.id)
  end
end
for key, block in pairs(blocks) do
  local fields = {{}}
  for field in pairs(block) do
    if #fields == 500 then
      post(key, block, fields)
      fields = {{}}
    end
    fields[#fields + 1] = field
  end
  post(key, block, fields)
end
"""
RUN = f"{_INDEX}run(cjson.decode(ARGV[1]))"
# ARGV[1] is the most keys that there may be, or 0. Pairs follow, and an empty value deletes.
SET_FACTS = """
local most, growth = tonumber(ARGV[1]), 0
for i = 2, #ARGV, 2 do
  growth = growth + (ARGV[i + 1] == '' and 0 or 1) - redis.call('HEXISTS', KEYS[1], ARGV[i])
end
if most > 0 and growth > 0 and redis.call('HLEN', KEYS[1]) + growth > most then return 0 end
for i = 2, #ARGV, 2 do
  if ARGV[i + 1] == '' then redis.call('HDEL', KEYS[1], ARGV[i])
  else redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1]) end
end
return 1
"""
