-- Fills Redis with values of each type that grow by small steps, and deletes some on the way.
for index = 1, 40000 do
    local value = string.rep(tostring(index), index % 60)
    redis.call("SET", "string:" .. index, value)
    redis.call("APPEND", "log:" .. index % 50, value)
    redis.call("HSET", "hash:" .. index % 300, index, value)
    redis.call("RPUSH", "list:" .. index % 200, value)
    redis.call("ZADD", "sorted:" .. index % 100, index * 7919 % 1000, index)
    if index % 3 == 0 then
        redis.call("DEL", "string:" .. index / 3)
    end
end
return redis.call("DBSIZE")
