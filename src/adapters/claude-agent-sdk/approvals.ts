import type { Turn } from '../../index.js';
import { type ApprovalOptions, askApproval, type Decision } from '../shared/approvals.js';
import { digestOf } from '../shared/steps.js';
import type { Progress, StoredCall } from './progress.js';

/** A call that a person must allow. */
export interface Request {
  id: string;
  /** The uuid of the entry that has it. */
  entry: string;
  origin: string;
  /** What a hook has changed its input to, if one has. */
  input?: unknown;
}

/** What names a call of the main agent in every process of the SDK. */
export const originOf = ({ id, entry }: StoredCall): string => digestOf([entry.uuid, id]);

export function requestFor({ id, entry }: StoredCall, origin: string, input?: unknown): Request {
  return { id, entry: String(entry.uuid), origin, input };
}

/** The questions of a turn. They come in rounds, one for each time that the SDK's process was ended to wait. */
export class Approvals {
  readonly #turn: Turn;
  readonly #options: ApprovalOptions;
  readonly #decided = new Map<string, Decision & { asked: string }>();
  #rounds = 0;

  constructor(turn: Turn, options: ApprovalOptions) {
    this.#turn = turn;
    this.#options = options;
  }

  /** Asks what earlier runs have asked. It settles only if all of that has been answered. */
  async replay(progress: Progress): Promise<void> {
    while (this.#turn.adapterCalls.endOf(`approvals:${this.#rounds + 1}`)) await this.ask([], progress);
  }

  async ask(requests: Request[], progress: Progress): Promise<void> {
    const calls = this.#turn.adapterCalls;
    const key = `approvals:${++this.#rounds}`;
    const { result } = await calls.step({ key, kind: 'append', repeatable: true, fn: () => ({ result: requests }) });
    const asks = (result as Request[]).map(async ({ id, entry, origin, input: changed }, at) => {
      // A retry that comes after other turns begins again, and makes calls of its own.
      const call = progress.find(id, entry);
      if (!call) return;
      const input = changed ?? call.input;
      const decision = await askApproval(this.#turn, `${key}:${at + 1}`, { id, name: call.name, input }, this.#options);
      this.#decided.set(origin, { ...decision, asked: calls.digest(input) });
    });
    await Promise.all(asks);
  }

  of(origin: string): Decision | undefined {
    return this.#decided.get(origin);
  }

  /** The approval of a call, if the person was asked about this very input. */
  for(origin: string, input: unknown): (Decision & { approved: true }) | undefined {
    const decision = this.#decided.get(origin);
    return decision?.approved && decision.asked === this.#turn.adapterCalls.digest(input) ? decision : undefined;
  }
}
