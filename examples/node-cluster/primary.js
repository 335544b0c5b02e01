// Keeps one worker running for each of the container's machine ids.
import cluster from "node:cluster";

/** @param {string} machineId */
function startWorker(machineId) {
  const worker = cluster.fork({ WORKER_MACHINE_ID: machineId });
  // Not "disconnect": a disconnected worker still runs. The pause leaves its last millisecond behind.
  worker.on("exit", () => setTimeout(startWorker, 100, machineId));
}

// No default: a guessed machine id makes duplicates.
if (!process.env.MACHINE_IDS) {
  throw new Error("MACHINE_IDS is not set; does the pod have the label machineid.dev/namespace?");
}
const machineIds = process.env.MACHINE_IDS.split(",");
// The library would drop the high bits without a word.
if (machineIds.some((machineId) => Number(machineId) > 1023)) {
  throw new Error(`the machine ids ${machineIds} do not all fit in 5 + 5 bits; use a pool of 10 bits`);
}

// A container's first process ignores a signal that it does not handle. The workers end with it.
process.on("SIGTERM", () => process.exit());

cluster.setupPrimary({ exec: `${import.meta.dirname}/worker.js` });
for (const machineId of machineIds) {
  startWorker(machineId);
}
