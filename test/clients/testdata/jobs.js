// Runs jobs through BullMQ. Job n is delayed if n%10 is 1, has a priority if it
// is 2, fails once if it is 3, and always fails if n%100 is 4. Otherwise it returns 2n.
const { Queue, Worker } = require("bullmq");

async function main(address, total) {
  const [host, port] = address.split(":");
  const connection = { host, port: Number(port) };
  const queue = new Queue("jobs", { connection });
  const worker = new Worker("jobs", async (job) => {
    const { n } = job.data;
    if (n % 100 === 4 || (n % 10 === 3 && job.attemptsMade === 0)) {
      throw new Error("planned");
    }
    return 2 * n;
  }, { connection, concurrency: 50 });

  let left = Number(total);
  const finished = new Promise((resolve, reject) => {
    const count = () => --left === 0 && resolve();
    worker.on("completed", count);
    worker.on("failed", (job) => job.attemptsMade === job.opts.attempts && count());
    worker.on("error", reject);
  });

  for (let first = 1; first <= total; first += 500) {
    const jobs = [];
    for (let n = first; n < first + 500 && n <= total; n++) {
      const opts = { attempts: 2, backoff: 20, delay: n % 10 === 1 ? 100 : 0, priority: n % 10 === 2 ? 1 + (n % 7) : 0 };
      jobs.push({ name: "double", data: { n }, opts });
    }
    await queue.addBulk(jobs);
  }
  await finished;
  await worker.close();
  await queue.close();
}

main(...process.argv.slice(2));
