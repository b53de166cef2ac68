"""The mix of clients_test.go, in redis-py."""

import sys
from concurrent.futures import ThreadPoolExecutor

import redis

near_address, far_address, prefix, order_script = sys.argv[1:]
near = redis.from_url(f"redis://{near_address}")
far = redis.from_url(f"redis://{far_address}")

popped = ThreadPoolExecutor().submit(far.blpop, prefix + "queue", 60)
subscriber = far.pubsub()
subscriber.subscribe(prefix + "news")
events = subscriber.listen()
assert next(events)["type"] == "subscribe"

pipeline = near.pipeline(transaction=False)
for i in range(100):
    pipeline.rpush(prefix + "list", i).incr(prefix + "count")
assert pipeline.execute()[-2:] == [100, 100]


def double(transaction):
    count = int(transaction.get(prefix + "count"))
    transaction.multi()
    transaction.set(prefix + "count", 2 * count).hset(prefix + "hash", "f", "v")


assert near.transaction(double, prefix + "count") == [True, 1]

order = near.register_script(f"{order_script} -- {prefix}")
assert order([prefix + "order"], ["tea"]) == 1
assert order([prefix + "order"], ["jam"], client=near.pipeline()).execute() == [2]

with near.lock(prefix + "lock", timeout=60) as lock:
    assert lock.extend(60)

near.publish(prefix + "news", "hello")
assert next(events)["data"] == b"hello"

near.rpush(prefix + "queue", "first", "second")
assert popped.result()[1] == b"first"
