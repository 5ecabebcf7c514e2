"""The Lua scripts that make each of the Redis store's changes atomic.

The client resends a command whose answer was lost, so every script must be safe to run twice. The
exception is `TALLY`, which then counts twice.
"""

# ARGV[6] is the time of the review, or empty. The last key is the sorted set of those times.
_WRITE = """
for i = 7, last do redis.call('RPUSH', KEYS[1], ARGV[i]) end
if ARGV[6] == '' then redis.call('ZREM', KEYS[#KEYS], ARGV[1])
else redis.call('ZADD', KEYS[#KEYS], ARGV[6], ARGV[1]) end
redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
redis.call(ARGV[3] == '1' and 'SADD' or 'SREM', KEYS[3], ARGV[1])
return 'ok'
"""
# The keys of its replies come after the records, and then their number.
CREATE = f"""
if redis.call('EXISTS', KEYS[1]) == 1 then
  return redis.call('GET', KEYS[5]) == ARGV[5] and 'ok' or 'taken'
end
redis.call('SET', KEYS[5], ARGV[5], 'EX', 60)
if ARGV[4] ~= '' then redis.call('HSET', KEYS[4], ARGV[4], ARGV[1]) end
for i = 1, tonumber(ARGV[#ARGV]) do redis.call('SADD', KEYS[6], ARGV[#ARGV - i]) end
local last = #ARGV - tonumber(ARGV[#ARGV]) - 1
{_WRITE}"""
APPEND = f"""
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
ADD = """
local length = redis.call('LLEN', KEYS[1])
if length == 0 or redis.call('SISMEMBER', KEYS[2], ARGV[2]) == 1 then return 'known' end
if ARGV[5] ~= '0' and length ~= tonumber(ARGV[5]) then return 'stale' end
redis.call('SADD', KEYS[2], ARGV[2])
for i = 6, #ARGV, 2 do redis.call('LSET', KEYS[1], ARGV[i], ARGV[i + 1]) end
redis.call('RPUSH', KEYS[1], ARGV[3])
redis.call('SADD', KEYS[3], ARGV[1])
redis.call('PUBLISH', ARGV[4], ARGV[1])
return 'ok'
"""
USE_UP = """
return redis.call('EXISTS', KEYS[1]) == 0 and 1 or redis.call('SADD', KEYS[2], ARGV[1])
"""
CLAIM = """
return redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HINCRBY', KEYS[2], ARGV[1], 1) or 0
"""
DELETE = """
redis.call('DEL', KEYS[1], KEYS[2], KEYS[3])
redis.call('HDEL', KEYS[4], ARGV[1])
redis.call('HDEL', KEYS[5], ARGV[1])
redis.call('SREM', KEYS[6], ARGV[1])
redis.call('ZREM', KEYS[8], ARGV[1])
if redis.call('HGET', KEYS[7], ARGV[2]) == ARGV[1] then redis.call('HDEL', KEYS[7], ARGV[2]) end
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
