// The mix of clients_test.go, in ioredis.
const assert = require("node:assert/strict");
const { once } = require("node:events");
const Redis = require("ioredis");

async function main(nearAddress, farAddress, prefix, orderScript) {
  const [near, far, subscriber] = [nearAddress, farAddress, farAddress].map((address) => new Redis(`redis://${address}`));

  const popped = far.blpop(prefix + "queue", 0);
  await subscriber.subscribe(prefix + "news");
  const message = once(subscriber, "message");

  const pipeline = near.pipeline();
  for (let i = 0; i < 100; i++) {
    pipeline.rpush(prefix + "list", i).incr(prefix + "count");
  }
  assert.deepEqual((await pipeline.exec()).at(-1), [null, 100]);

  await near.watch(prefix + "count");
  const count = await near.get(prefix + "count");
  const outcome = await near.multi().set(prefix + "count", 2 * count).hset(prefix + "hash", "f", "v").exec();
  assert.deepEqual(outcome, [[null, "OK"], [null, 1]]);

  near.defineCommand("order", { numberOfKeys: 1, lua: `${orderScript} -- ${prefix}` });
  assert.deepEqual(await Promise.all([near.order(prefix + "order", "tea"), near.order(prefix + "order", "jam")]), [1, 2]);

  await near.publish(prefix + "news", "hello");
  assert.deepEqual(await message, [prefix + "news", "hello"]);

  await near.rpush(prefix + "queue", "first", "second");
  assert.deepEqual(await popped, [prefix + "queue", "first"]);
  await Promise.all([near, far, subscriber].map((client) => client.quit()));
}

main(...process.argv.slice(2));
