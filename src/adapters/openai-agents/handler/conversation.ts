import type { AgentInputItem } from '@openai/agents';
import { isEvent, type OwnEvent, type SessionEvent, type SessionRecord } from '../../../index.js';
import type { Fold } from '../../shared/mirror.js';
import { by } from '../events.js';
import { History } from '../history.js';
import { userItem } from './items.js';
import { CORRECTION, TurnItems } from './turn-items.js';

/** A session's history as the SDK's items: those of its turns, and those that the SDK's `Session` stored. */
export class Conversation implements Fold {
  /** The latest turn. It joins the history when the next begins, since a stopped tool's result may still come. */
  turn = new TurnItems();
  /** Whether something else has written or removed messages, so that only `turn.messages()` knows the history. */
  isMixed = false;
  readonly #history = new History();
  #turnId: number | undefined;
  #lastTurnId = 0;
  #inTurn = false;
  /** By seq, the messages that have had no turn. */
  readonly #queued = new Map<number, AgentInputItem>();
  /** By a retry's id, the turn that it retries. */
  readonly #retries = new Map<number, number>();
  readonly #failed = new Map<number, { turn: TurnItems; inHistory?: Set<AgentInputItem> }>();

  /** What came before the latest turn. */
  get history(): AgentInputItem[] {
    return this.#history.items;
  }

  add({ seq, event, from }: SessionRecord): void {
    if (event.type.startsWith('baton.')) this.#addOwn(event as OwnEvent, seq);
    else if (event.sidechain === true || event.type === `${by}.response`) return;
    else if (event.by === by) this.#addStored(event);
    else if (isEvent(event, 'user_input')) {
      if (from) this.#queued.set(seq, userItem(event.content));
      else {
        // A fork has no turns, but only their events.
        if (!this.#inTurn && !this.turn.hasOnlyInput) this.#endTurn();
        this.turn.addInput(userItem(event.content));
      }
    } else if (isOfStep(event)) this.turn.add(event);
    else if (isEvent(event, 'compaction')) this.isMixed ||= Boolean(event.messages);
    else this.isMixed ||= ['llm_response', 'retracted', 'rewound'].includes(event.type);
  }

  /** A handler calls it too, since it may read the log before its turn's first write. */
  startTurn(id: number): void {
    if (id <= this.#lastTurnId) return;
    this.#endTurn();
    this.#inTurn = true;
    this.#turnId = this.#lastTurnId = id;
    for (const [seq, item] of this.#takeQueued(id)) {
      if (seq === id) this.turn.addInput(item);
      else this.#history.items.push(item);
    }
    const retried = this.#failed.get(this.#retries.get(id) ?? 0);
    if (!retried) return;
    this.#history.items = this.#history.items.filter((item) => !retried.inHistory?.has(item));
    this.turn = retried.turn;
  }

  #addOwn(event: OwnEvent, seq: number): void {
    if (event.type === 'baton.turn_started') this.startTurn(event.turn);
    else if (event.type === 'baton.turn_retried') this.#retries.set(seq, event.turn);
    else if (event.type === 'baton.acked') this.#takeQueued(event.seq);
    else if (event.type === 'baton.input_received') this.#queued.delete(event.input);
    else if (event.type === 'baton.turn_ended' && event.ack !== undefined) {
      // Its host may have died before it wrote anything.
      this.startTurn(event.turn);
      this.#inTurn = false;
      if (event.status === 'failed') this.#failed.set(event.turn, { turn: this.turn });
    } else if ('key' in event && event.key && 'turn' in event && event.turn === this.#turnId)
      this.turn.keys.add(event.key);
  }

  #addStored(event: SessionEvent): void {
    if (event.type === 'compaction') this.isMixed = false;
    // The turn that compacts the history must find it as it was, should it run again.
    if (event.type === 'compaction' && this.#inTurn) this.turn.compaction = event;
    else {
      this.#endTurn();
      this.#history.apply(event);
    }
  }

  #endTurn(): void {
    const items = this.turn.items({ complete: true });
    const failed = this.#failed.get(this.#turnId ?? 0);
    if (failed) failed.inHistory = new Set(items);
    if (this.turn.compaction) this.#history.apply(this.turn.compaction);
    else for (const item of items) this.#history.items.push(item);
    [this.turn, this.#turnId] = [new TurnItems(), undefined];
  }

  #takeQueued(through: number): [number, AgentInputItem][] {
    const taken: [number, AgentInputItem][] = [];
    for (const entry of this.#queued) {
      if (entry[0] > through) break;
      taken.push(entry);
      this.#queued.delete(entry[0]);
    }
    return taken;
  }
}

function isOfStep({ type, openai }: SessionEvent): boolean {
  const isMarked = (type === 'llm_response' || type === 'retracted') && openai !== undefined;
  return isMarked || ['tool_use', 'tool_result', CORRECTION].includes(type);
}
