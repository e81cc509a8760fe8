import type { Batch } from '../model/batch.js';
import type { Partition, Ref } from './keys.js';
import type { Link } from './link.js';
import type { Receipts } from './receipts.js';
import { leaseLost, refusalError } from './refusals.js';

const MIN_SHARE = 4;
const MAX_SHARE = 32;
const MAX_CALL_CHARACTERS = 256 * 1024;

/** What shows that a write is the holder's, and its place among the holder's writes. See lua/lib/fence.lua. */
export interface LeaseProof {
  fence: number;
  acked: number;
  turn: number;
}

export interface AppendRequest {
  ref: Ref;
  lease: LeaseProof;
  batch: Batch;
  stored(firstSeq: number): void;
  failed(error: unknown): void;
}

interface Group {
  requests: AppendRequest[];
  characters: number;
}

/** Gathers the appends of many leases into few script calls: one slot's on Cluster, and any otherwise. */
export class GroupCommit {
  readonly #link: Link;
  readonly #receipts: Receipts;
  readonly #only: Partition | undefined;
  readonly #groups = new Map<Partition, Group>();
  #flushing = false;
  #unanswered = 0;
  #share = MIN_SHARE;

  /** With `only`, every call goes by way of that partition. */
  constructor(link: Link, receipts: Receipts, only: Partition | undefined) {
    this.#link = link;
    this.#receipts = receipts;
    this.#only = only;
  }

  add(request: AppendRequest): void {
    const partition = this.#only ?? request.ref.partition;
    let group = this.#groups.get(partition);
    if (!group) {
      group = { requests: [], characters: 0 };
      this.#groups.set(partition, group);
    }
    group.requests.push(request);
    group.characters += request.batch.events.length;
    this.#unanswered++;
    if (group.requests.length >= this.#share || group.characters >= MAX_CALL_CHARACTERS) this.#send(partition, group);
    if (this.#flushing) return;
    this.#flushing = true;
    // After the promise callbacks that are due, which may append too, and with no turn of the event loop.
    process.nextTick(this.#flush);
  }

  readonly #flush = (): void => {
    this.#flushing = false;
    // With the load split over several calls, Redis works on one while this process prepares the next.
    this.#share = Math.min(MAX_SHARE, Math.max(MIN_SHARE, Math.ceil(this.#unanswered / 2)));
    for (const [partition, group] of this.#groups) this.#send(partition, group);
  };

  #send(partition: Partition, { requests }: Group): void {
    this.#groups.delete(partition);
    const receipt = this.#receipts.take(partition);
    const keys = [receipt.key];
    const args = [receipt.number, ''];
    let items = '';
    for (const { ref, lease, batch } of requests) {
      keys.push(ref.record, ref.stream, ref.partition.unarchived);
      args.push(batch.events);
      const effects = batch.effects.length > 0 ? `,${JSON.stringify(batch.effects)}` : '';
      items += `${items && ','}[${lease.fence},${lease.acked},${lease.turn},${batch.count}${effects}]`;
    }
    args[1] = `[${items}]`;

    const settle = (answerOf: (index: number) => unknown): void => {
      this.#receipts.release(receipt);
      this.#unanswered -= requests.length;
      for (const [index, request] of requests.entries()) {
        const answer = answerOf(index);
        if (typeof answer === 'number') request.stored(answer);
        else if (answer === 'locked') request.failed(refusalError({ refused: 'SESSION_LOCKED' }, request.ref.id));
        else request.failed(typeof answer === 'string' ? leaseLost(request.ref.id, answer) : answer);
      }
    };
    this.#link.script(partition.slot, 'write', 'append', keys, args).then(
      (reply) => {
        const answers = JSON.parse(reply as string) as (number | string)[];
        settle((index) => answers[index]);
      },
      (error: unknown) => settle(() => error),
    );
  }
}
