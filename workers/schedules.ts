import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';
import type { Writer } from '../src/core/log/log.js';
import { describeFailure } from '../src/core/telemetry.js';
import type { Duty } from './pass.js';

const CLOSE_MS = 1_000;
const KEPT_FAILURES = 100;
const REASSERT_MS = 30_000;

/** Runs a duty as a BullMQ job every `everyMs`, on one of the fleet's workers. Returns the function that stops it. */
export function schedule(
  { store, telemetry }: Pick<Writer, 'store' | 'telemetry'>,
  duty: Duty,
  everyMs: number,
  job: () => Promise<void>,
): () => Promise<void> {
  const warn = (error: unknown): void =>
    telemetry.logger?.warn({ duty, ...describeFailure(error) }, 'BullMQ cannot reach Redis');
  const connection = store.topology.client();
  connection.on('error', warn);
  const options = { connection, prefix: store.keys.jobs, skipVersionCheck: true };
  const queue = new Queue(duty, options).on('error', warn);
  let running: Promise<void> = Promise.resolve();
  const process = (): Promise<void> => {
    running = job();
    return running;
  };
  const worker = new Worker(duty, process, options).on('error', warn);

  // Again and again, since a Redis that was full or has been restored has no schedule.
  const assert = (): void => {
    const template = { opts: { removeOnComplete: true, removeOnFail: KEPT_FAILURES } };
    queue.upsertJobScheduler(duty, { every: everyMs }, template).catch(warn);
  };
  assert();
  const timer = setInterval(assert, REASSERT_MS);

  return async () => {
    clearInterval(timer);
    await running.catch(() => undefined);
    // Not by force, which could fall between a job's start and the scheduling of the next. But BullMQ would wait
    // for ever on a Redis that is down.
    const closed = Promise.allSettled([worker.close(), queue.close()]).then(() => true);
    const inTime = await Promise.race([closed, sleep(CLOSE_MS, false, { ref: false })]);
    if (!inTime) void worker.disconnect().catch(() => undefined);
    connection.disconnect();
  };
}
