-- The ledger's transitions. Each runs atomically; ARGV[1] names it.
--
-- A chunk is the string "job:first:count:blob": `count` inputs from position `first`, which lie in
-- the stored blob that starts at position `blob`. An unfinished chunk is always in exactly one of
-- its lane's queue and `leases`.
--
--   job:ID          hash   the job's record, with "n:OUTCOME:STATUS" counters
--   job:ID:open     set    its unfinished chunks
--   job:ID:results  hash   first -> "count:" and then "k" + store key, or "b" + the bytes
--   queue:LANE      zset   chunks that wait, by turn
--   leases          zset   chunks being worked on, by when the lease lapses
--   holders         hash   chunk -> the lease that holds it
--   attempts        hash   chunk -> how often it has been tried in vain
--   unfinished      zset   every unfinished chunk, by when it was submitted
--   jobs            zset   submitted jobs, by when; jobs:CALLER holds one caller's
--   owed            hash   caller -> how many of their inputs are unfinished
--   expiry          zset   jobs and uploads, by when they are to be deleted
--   request:KEY     string the job that a caller's request id made

local P = 'ekgmorph:'
local BATCH = 2000
local SPLIT_INTO = 8
-- A worker may still be writing to a deleted job's folder, so it is swept again after this long.
local LAST_SWEEP_MS = 600000

local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function parse(chunk)
  local job, first, count, blob = string.match(chunk, '^(%w+):(%d+):(%d+):(%d+)$')
  return job, tonumber(first), tonumber(count), tonumber(blob)
end

local function name(job, first, count, blob)
  return string.format('%s:%d:%d:%d', job, first, count, blob)
end

local function field(job, key)
  return redis.call('HGET', P .. 'job:' .. job, key)
end

local function front_turn(queue)
  return tonumber(redis.call('ZRANGE', queue, 0, 0, 'WITHSCORES')[2]) or 0
end

local function enqueue(job, queue, chunk, turn, submitted)
  redis.call('ZADD', queue, turn, chunk)
  redis.call('ZADD', P .. 'unfinished', submitted, chunk)
  redis.call('SADD', P .. 'job:' .. job .. ':open', chunk)
end

local function still_held(lease, chunks)
  local held = {}
  for _, chunk in ipairs(cjson.decode(chunks)) do
    if redis.call('HGET', P .. 'holders', chunk) == lease then
      held[#held + 1] = chunk
    end
  end
  return held
end

local function end_lease(chunk)
  redis.call('ZREM', P .. 'leases', chunk)
  redis.call('HDEL', P .. 'holders', chunk)
end

local function forget(job, chunk)
  end_lease(chunk)
  redis.call('HDEL', P .. 'attempts', chunk)
  redis.call('ZREM', P .. 'unfinished', chunk)
  redis.call('SREM', P .. 'job:' .. job .. ':open', chunk)
end

-- Back to the front of the queue. A chunk that keeps failing is split, to isolate the cause.
local function requeue(chunk, blamed)
  local job, first, count, blob = parse(chunk)
  local queue = P .. 'queue:' .. field(job, 'lane')
  local turn = front_turn(queue) - 1
  end_lease(chunk)
  redis.call('HINCRBYFLOAT', P .. 'totals', 'retries', 1)
  local attempts = blamed and redis.call('HINCRBY', P .. 'attempts', chunk, 1) or 0
  if attempts < 2 or count == 1 then
    redis.call('ZADD', queue, turn, chunk)
    return
  end
  forget(job, chunk)
  local size = math.ceil(count / SPLIT_INTO)
  for start = first, first + count - 1, size do
    local piece = name(job, start, math.min(size, first + count - start), blob)
    enqueue(job, queue, piece, turn, field(job, 'created'))
    redis.call('HSET', P .. 'attempts', piece, 1)
  end
end

local function finish(job, state)
  redis.call('HSET', P .. 'job:' .. job, 'state', state)
  local retention = tonumber(field(job, 'retention'))
  if retention > 0 then
    redis.call('ZADD', P .. 'expiry', now() + retention, job)
  end
end

local function owe(job, inputs)
  local caller = field(job, 'caller')
  if redis.call('HINCRBY', P .. 'owed', caller, string.format('%d', inputs)) == 0 then
    redis.call('HDEL', P .. 'owed', caller)
  end
end

local function drop_chunks(job)
  if field(job, 'state') == 'running' then
    owe(job, field(job, 'finished') - field(job, 'inputs'))
  end
  local queue = P .. 'queue:' .. field(job, 'lane')
  for _, chunk in ipairs(redis.call('SMEMBERS', P .. 'job:' .. job .. ':open')) do
    redis.call('ZREM', queue, chunk)
    forget(job, chunk)
  end
end

local function erase(job)
  drop_chunks(job)
  if field(job, 'request') ~= '' then
    redis.call('DEL', P .. 'request:' .. field(job, 'request'))
  end
  redis.call('ZREM', P .. 'jobs', job)
  redis.call('ZREM', P .. 'jobs:' .. field(job, 'caller'), job)
  redis.call('UNLINK', P .. 'job:' .. job, P .. 'job:' .. job .. ':results')
  redis.call('PUBLISH', P .. 'changes', job)
end

-- One wake-up is enough: the worker that takes it sends the next if work remains.
local function needs_wakeup(broker_queue)
  local waiting = redis.call('EXISTS', P .. 'queue:interactive', P .. 'queue:batch') > 0
  return (waiting and redis.call('LLEN', broker_queue) == 0) and 1 or 0
end

local ops = {}

function ops.hold_upload(job, lifetime, is_new)
  local until_then = tonumber(redis.call('ZSCORE', P .. 'expiry', job))
  if is_new == '0' and (not until_then or until_then <= now()) then
    return 0
  end
  redis.call('ZADD', P .. 'expiry', now() + lifetime, job)
  return 1
end

function ops.abandon_upload(job)
  if not field(job, 'state') then
    redis.call('ZADD', P .. 'expiry', 0, job)
  end
end

function ops.create(job, record, sizes, input, most_queued, most_owed, broker_queue)
  record = cjson.decode(record)
  local earlier = record.request ~= '' and redis.call('GET', P .. 'request:' .. record.request)
  if earlier then
    -- A write, so that waiting for this connection's fsync covers the earlier job too.
    redis.call('HINCRBY', P .. 'job:' .. earlier, 'repeats', 1)
    return {field(earlier, 'fingerprint') == record.fingerprint and 'repeat' or 'conflict', earlier, 0}
  end
  local queue, time = P .. 'queue:' .. record.lane, now()
  if redis.call('ZCARD', queue) >= tonumber(most_queued) then
    return {'full', job, 0}
  end
  if (tonumber(redis.call('HGET', P .. 'owed', record.caller)) or 0) + record.inputs > tonumber(most_owed) then
    return {'owed', job, 0}
  end
  if input == '' and (tonumber(redis.call('ZSCORE', P .. 'expiry', job)) or 0) <= time then
    return {'lapsed', job, 0}
  end

  local key = P .. 'job:' .. job
  redis.call('HSET', key, 'state', 'running', 'created', time, 'finished', 0, 'input', input)
  for item, value in pairs(record) do
    redis.call('HSET', key, item, value)
  end
  -- Turns count from the front, so a small job takes turns with a large one that came earlier.
  local first, turn = 0, front_turn(queue)
  for _, count in ipairs(cjson.decode(sizes)) do
    turn = turn + 1
    enqueue(job, queue, name(job, first, count, first), turn, time)
    first = first + count
  end
  owe(job, first)
  if record.request ~= '' then
    redis.call('SET', P .. 'request:' .. record.request, job)
  end
  if record.lane == 'batch' then
    redis.call('ZREM', P .. 'expiry', job)
    redis.call('ZADD', P .. 'jobs', time, job)
    redis.call('ZADD', P .. 'jobs:' .. record.caller, time, job)
  else
    redis.call('ZADD', P .. 'expiry', time + record.lifetime, job)
  end
  redis.call('PUBLISH', P .. 'arrivals', '')
  return {'created', job, needs_wakeup(broker_queue)}
end

function ops.claim(lease, duration, budget, first_lane, second_lane, broker_queue)
  local queue = P .. 'queue:' .. first_lane
  if redis.call('EXISTS', queue) == 0 then
    queue = P .. 'queue:' .. second_lane
  end
  local claimed, work, lapses = {}, 0, now() + duration
  while true do
    local chunk = redis.call('ZRANGE', queue, 0, 0)[1]
    if not chunk then break end
    local job, _, count = parse(chunk)
    local attempts = tonumber(redis.call('HGET', P .. 'attempts', chunk)) or 0
    local record = redis.call('HMGET', P .. 'job:' .. job, 'weight', 'lane', 'order', 'input', 'created')
    work = work + count * record[1]
    -- A chunk under suspicion runs alone, so that it can't take others down with it.
    if #claimed > 0 and (attempts > 0 or work > tonumber(budget)) then break end
    redis.call('ZREM', queue, chunk)
    redis.call('ZADD', P .. 'leases', lapses, chunk)
    redis.call('HSET', P .. 'holders', chunk, lease)
    claimed[#claimed + 1] = {chunk, attempts, record[2], record[3], record[4], lapses - duration - record[5]}
    if attempts > 0 then break end
  end
  return {claimed, needs_wakeup(broker_queue)}
end

function ops.renew(lease, duration, chunks)
  local held = still_held(lease, chunks)
  for _, chunk in ipairs(held) do
    redis.call('ZADD', P .. 'leases', now() + duration, chunk)
  end
  return #held
end

function ops.release(lease, blamed, chunks)
  for _, chunk in ipairs(still_held(lease, chunks)) do
    requeue(chunk, blamed == '1')
  end
end

-- To the back of the queue, for work that cannot be done now and mustn't hold up the rest.
function ops.postpone(lease, chunks)
  for _, chunk in ipairs(still_held(lease, chunks)) do
    local queue = P .. 'queue:' .. field(parse(chunk), 'lane')
    local last = tonumber(redis.call('ZRANGE', queue, -1, -1, 'WITHSCORES')[2]) or 0
    requeue(chunk, false)
    redis.call('ZADD', queue, last + 1, chunk)
  end
end

function ops.commit(lease, chunk, value, counts)
  local job, first, count = parse(chunk)
  local key = P .. 'job:' .. job
  if redis.call('HGET', P .. 'holders', chunk) ~= lease then
    -- It may be this very commit again, after its answer was lost.
    return redis.call('HGET', key .. ':results', first) == value and 1 or 0
  end
  redis.call('HSET', key .. ':results', first, value)
  forget(job, chunk)
  owe(job, -count)
  for counter, amount in pairs(cjson.decode(counts)) do
    redis.call('HINCRBY', key, 'n:' .. counter, amount)
  end
  if redis.call('HINCRBY', key, 'finished', count) == tonumber(field(job, 'inputs')) then
    finish(job, 'done')
  end
  redis.call('PUBLISH', P .. 'changes', job)
  return 1
end

function ops.sweep(broker_queue)
  local lapsed = redis.call('ZRANGEBYSCORE', P .. 'leases', 0, now(), 'LIMIT', 0, BATCH)
  for _, chunk in ipairs(lapsed) do
    requeue(chunk, true)
  end
  return {#lapsed, needs_wakeup(broker_queue)}
end

function ops.results(job, first, most)
  local state, found = field(job, 'state'), {}
  first = tonumber(first)
  while state and #found < tonumber(most) do
    local value = redis.call('HGET', P .. 'job:' .. job .. ':results', first)
    if not value then break end
    found[#found + 1] = value
    first = first + tonumber(string.match(value, '^%d+'))
  end
  return {state or '', found}
end

function ops.cancel(job)
  if field(job, 'state') == 'running' then
    drop_chunks(job)
    finish(job, 'cancelled')
    redis.call('PUBLISH', P .. 'changes', job)
  end
end

function ops.delete(job)
  if not field(job, 'state') then
    return 0
  end
  local has_files = field(job, 'input') == ''
  erase(job)
  if has_files then
    redis.call('ZADD', P .. 'expiry', now() + LAST_SWEEP_MS, job)
  else
    redis.call('ZREM', P .. 'expiry', job)
  end
  return 1
end

-- They stay listed until `swept`, so a crash between the two leaves no files behind.
function ops.expired()
  local jobs = redis.call('ZRANGEBYSCORE', P .. 'expiry', 0, now(), 'LIMIT', 0, 100)
  for _, job in ipairs(jobs) do
    if field(job, 'state') then
      erase(job)
    end
  end
  return jobs
end

function ops.swept(job)
  redis.call('ZREM', P .. 'expiry', job)
end

return ops[ARGV[1]](unpack(ARGV, 2))
