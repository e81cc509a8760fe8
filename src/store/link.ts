import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { BatonError } from '../util/errors.js';
import { type Availability, idleTime } from './availability.js';
import { Connections } from './connections.js';
import type { Barrier } from './durability.js';
import type { Partition } from './keys.js';
import type { ArgumentsOf, PlainScript, ReplyOf } from './plain-scripts.js';
import { isReply, scriptFailed, withUnknownOutcomes } from './refusals.js';
import { callScript, type ScriptCall, scriptCall } from './script-call.js';
import type { ServerCheck } from './server-check.js';
import { SharedCalls } from './shared-calls.js';
import { STALL_SHARE, type Topology } from './topology.js';
import { DEMOTED, problemOf, refusesCredentials } from './unreachable.js';

/** Half the life of a receipt. A process that was paused for longer cannot safely send again. */
const RESEND_LIMIT_MS = 300_000;
/** Errors by which Redis says that it did not run the command, but may soon. */
const NOT_NOW = /^(MOVED|ASK|TRYAGAIN|CLUSTERDOWN|LOADING|READONLY|MASTERDOWN|BUSY|NOREPLICAS|UNBLOCKED)\b/;
/** Redis names the script in an error that came from inside one. */
const IN_SCRIPT = /\bscript: [0-9a-f]{40}/;
/** Errors under which no host could renew a lease. */
const OUTAGE = /^(CLUSTERDOWN|LOADING|READONLY|MASTERDOWN|BUSY|NOREPLICAS|MISCONF)\b/;
const CROSS_SLOT = /^(ERR )?CROSSSLOT\b/;
const FULL = /^(OOM|MISCONF)\b/;

/** `write` is for what a user is told is stored. Anything else may be run twice, or lost, without harm. */
export type Intent = 'write' | 'other';

/** Sends commands, and sends them again until they are answered or time is up. Receipts make that safe. */
export class Link {
  barrier: Barrier | undefined;
  serverCheck: ServerCheck | undefined;
  readonly shared: SharedCalls;
  readonly #topology: Topology;
  readonly #connections: Connections;
  readonly #availability: Availability;
  readonly #patienceMs: number;
  #closed = false;

  /** A link that `mayIdle` is closed by a Redis with a `timeout`, so its reconnection is no sign of an outage. */
  constructor(
    topology: Topology,
    home: Partition,
    timeoutMs: number,
    availability: Availability,
    { mayIdle = false } = {},
  ) {
    this.shared = new SharedCalls(topology, home);
    this.#availability = availability;
    this.#topology = topology;
    this.#connections = new Connections(topology, (_, again) => again && !mayIdle && availability.interrupted());
    this.#patienceMs = timeoutMs * (1 - STALL_SHARE);
  }

  /** Splits partitions, in their order, among the fewest calls: one for each where Redis has shards, and otherwise one. */
  perCall(partitions: Partition[]): [slot: number, some: Partition[]][] {
    if (this.#topology.sharded) return partitions.map((partition) => [partition.slot, [partition]]);
    return partitions.slice(0, 1).map(({ slot }) => [slot, partitions]);
  }

  /** Runs a script that can run twice without harm. */
  script<Script extends PlainScript>(
    slot: number,
    script: Script,
    keys: string[],
    args: ArgumentsOf<Script>,
    intent: Intent = 'other',
  ): Promise<ReplyOf<Script>> {
    return this.call(slot, intent, scriptCall(script, keys, args));
  }

  call<Reply = string>(slot: number, intent: Intent, call: ScriptCall): Promise<Reply> {
    return this.send(
      slot,
      intent,
      (redis, unknownScript) => callScript(redis, call, unknownScript) as Promise<Reply>,
      call.script === 'append',
    );
  }

  async send<Reply>(
    slot: number,
    intent: Intent,
    command: (redis: Redis, unknownScript: boolean) => Promise<Reply>,
    isAppend = false,
  ): Promise<Reply> {
    this.shared.flush();
    const started = performance.now();
    let mayHaveRun = false;
    let rollbacks: number | undefined;
    let unknownScript = false;
    for (let attempt = 0; ; attempt++) {
      let redis: Redis | undefined;
      let sent = false;
      let failure: unknown;
      try {
        redis = this.#connections.ready(slot) ?? (await this.#connections.open(slot));
        const check = this.serverCheck?.pending(redis, slot, isAppend);
        if (check) await check;
        if (mayHaveRun && rollbacks !== this.serverCheck?.rollbacks(isAppend)) break;
        rollbacks = this.serverCheck?.rollbacks(isAppend);
        sent = true;
        const idleBefore = idleTime();
        const answered = await command(redis, unknownScript);
        const reply = mayHaveRun ? (withUnknownOutcomes(answered) as Reply) : answered;
        // Behind a barrier, commands wait for the writes before them.
        if (!this.barrier) this.#availability.answered(idleBefore);
        if (intent === 'write' && this.barrier) {
          mayHaveRun = true;
          await this.barrier.pass(redis);
        }
        return reply;
      } catch (error) {
        failure = error;
      }

      const refusal = redis && isReply(failure) ? failure.message : undefined;
      if (refusal?.startsWith('NOSCRIPT')) {
        unknownScript = true;
        attempt--;
        continue;
      }
      if (
        sent &&
        refusal !== undefined &&
        intent === 'write' &&
        IN_SCRIPT.test(refusal) &&
        !NOT_NOW.test(refusal) &&
        !FULL.test(refusal)
      )
        throw scriptFailed(refusal, true);
      if (refusal !== undefined && CROSS_SLOT.test(refusal)) this.#topology.sharded = true;
      // Credentials that have expired on an open connection are renewed, and tried on a new one.
      const expired = refusesCredentials(refusal);
      this.#topology.dialer.noteFailure(failure);
      if (refusal === undefined || expired || OUTAGE.test(refusal)) this.#availability.interrupted();
      mayHaveRun ||= intent === 'write' && sent && refusal === undefined;
      // A full Redis may have room again soon, and only then can it say what became of the first attempt.
      const passing =
        refusal === undefined ||
        expired ||
        NOT_NOW.test(refusal) ||
        DEMOTED.test(refusal) ||
        (mayHaveRun && FULL.test(refusal));
      const elapsed = performance.now() - started;
      // One more attempt is always made, since it may be this process that stalled.
      const late = elapsed > (attempt === 0 ? RESEND_LIMIT_MS : this.#patienceMs);
      if (!passing || late || this.#closed) throw this.#explain(failure, refusal, mayHaveRun);

      if (expired || refusal?.startsWith('READONLY')) redis?.disconnect();
      if (redis && refusal?.startsWith('MOVED')) this.serverCheck?.forget(redis);
      const pauseMs = Math.min(5 * 2 ** attempt, 200);
      await Promise.all([sleep(pauseMs), Promise.race([this.#topology.refresh(), sleep(pauseMs)])]);
    }
    throw this.#explain('it went back in time meanwhile', undefined, true);
  }

  get opened(): number {
    return this.#connections.opened;
  }

  close(): void {
    this.shared.flush();
    this.#closed = true;
    this.#connections.close();
  }

  #explain(failure: unknown, refusal: string | undefined, mayHaveRun: boolean): BatonError {
    const { address } = this.#topology;
    if (mayHaveRun) {
      const message =
        `Redis at ${address} did not confirm a write in time (${problemOf(failure)}), so it may or may not be ` +
        'stored. Send it again with the same idempotencyKey, or read the log to see.';
      return new BatonError('OUTCOME_UNKNOWN', message);
    }
    if (refusal !== undefined && FULL.test(refusal)) {
      const cause = refusal.startsWith('OOM') ? 'is out of memory' : 'cannot write to its disk';
      const message = `Redis at ${address} ${cause}, and nothing was stored. Check that a worker is running and that projects have coldAfterMs, or give Redis more room.`;
      return new BatonError('STORE_FULL', message);
    }
    return this.#topology.dialer.unreachable(address, failure);
  }
}
