// Buffers of many sizes are made in a worker, compressed in the thread pool and freed elsewhere.
const { createHash } = require("crypto");
const { promisify } = require("util");
const { Worker, isMainThread, parentPort } = require("worker_threads");
const zlib = require("zlib");

async function roundTrip(buffer) {
  return promisify(zlib.gunzip)(await promisify(zlib.gzip)(buffer));
}

if (isMainThread) {
  const results = [];
  const worker = new Worker(__filename);
  worker.on("message", (bytes) => results.push(roundTrip(bytes)));
  worker.on("exit", async () => {
    const hash = createHash("sha256");
    for (const buffer of await Promise.all(results)) hash.update(buffer);
    console.log(results.length, hash.digest("hex"));
  });
} else {
  for (let index = 1; index <= 500; index++) {
    // The half that is not filled must be zero: it comes from calloc.
    const bytes = new Uint8Array((index * index * 7919) % 200000);
    bytes.fill(index, 0, bytes.length >> 1);
    parentPort.postMessage(bytes, [bytes.buffer]);
  }
}
