import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';
import { describeFailure } from '../src/core/telemetry.js';
import type { Store } from '../src/store/store.js';
import { Bell } from '../src/util/bell.js';
import type { FailureLog } from './failure-log.js';
import type { Duty } from './pass.js';

const CLOSE_MS = 1_000;
const KEPT_FAILURES = 100;
const KEPT_EVENTS = 100;
const REASSERT_MS = 30_000;
/** Each new try of BullMQ opens connections. */
const MIN_RETRY_MS = 1_000;

export interface Schedule {
  duty: Duty;
  everyMs: number;
  /** One pass. It logs its own failures, and rejects so that BullMQ keeps them too. */
  job(): Promise<void>;
}

/**
 * Runs a duty as a BullMQ job on one of the fleet's workers, until `signal` aborts. A full Redis refuses BullMQ's
 * commands just when retention must make room, so for as long as they are refused each worker runs the job itself.
 */
export async function runOnSchedule(
  store: Store,
  failures: FailureLog,
  schedule: Schedule,
  signal: AbortSignal,
): Promise<void> {
  const { duty, everyMs, job } = schedule;
  while (!signal.aborted) {
    const reply = await runUntilRefused(store, failures, schedule, signal);
    if (signal.aborted) return;
    const state = reply === 'OOM' ? 'is full' : "refuses BullMQ's commands";
    failures.write('warn', duty, { reply }, `Redis ${state}, so this worker runs the duty without BullMQ`);
    await job().catch(() => undefined);
    await new Bell().wait(Math.max(everyMs, MIN_RETRY_MS), signal);
  }
}

/** Resolves the code of Redis's refusal, such as `OOM`. BullMQ is closed then, since it would retry without a pause. */
async function runUntilRefused(
  store: Store,
  failures: FailureLog,
  { duty, everyMs, job }: Schedule,
  signal: AbortSignal,
): Promise<string | undefined> {
  const connection = store.topology.client();
  const refused = new Bell();
  let reply: string | undefined;
  const onError = (error: Error): void => {
    if (reply !== undefined || signal.aborted) return;
    const connected = connection.status === 'ready';
    if (connected && error.name === 'ReplyError') {
      reply = error.message.split(' ', 1)[0];
      refused.ring();
    } else {
      failures.write('warn', duty, describeFailure(error), connected ? 'BullMQ failed' : 'BullMQ cannot reach Redis');
    }
  };
  connection.on('error', onError);
  const options = { connection, prefix: store.keys.jobs, skipVersionCheck: true };
  const queue = new Queue(duty, { ...options, streams: { events: { maxLen: KEPT_EVENTS } } }).on('error', onError);
  let running: Promise<void> = Promise.resolve();
  const process = (): Promise<void> => {
    running = job();
    return running;
  };
  const worker = new Worker(duty, process, options).on('error', onError);

  // Again and again, since a Redis that has been restored has no schedule.
  while (reply === undefined && !signal.aborted) {
    const template = { opts: { removeOnComplete: true, removeOnFail: KEPT_FAILURES } };
    queue.upsertJobScheduler(duty, { every: everyMs }, template).catch(onError);
    await refused.wait(REASSERT_MS, signal);
  }

  await running.catch(() => undefined);
  // Not by force, which could fall between a job's start and the scheduling of the next. But BullMQ would wait
  // for ever on a Redis that is down.
  const closed = Promise.allSettled([worker.close(), queue.close()]).then(() => true);
  const inTime = await Promise.race([closed, sleep(CLOSE_MS, false, { ref: false })]);
  if (!inTime) void worker.disconnect().catch(() => undefined);
  connection.disconnect();
  return reply;
}
