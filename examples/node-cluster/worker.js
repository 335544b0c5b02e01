// Answers each request with a Snowflake id and the pid of the worker that made it.
import { createServer } from "node:http";
import { Snowflake } from "@sapphire/snowflake";

const machineId = BigInt(process.env.WORKER_MACHINE_ID);

// The pool's `env` slices describe only the first id, so each worker cuts its own.
const snowflake = new Snowflake(new Date("2020-01-01T00:00:00Z"));
snowflake.workerId = machineId >> 5n;
snowflake.processId = machineId & 31n;

createServer((_request, response) => {
  response.setHeader("Content-Type", "text/plain");
  response.end(`id ${snowflake.generate()} worker ${process.pid}\n`);
}).listen(8000);
