import { isEvent, type SessionEvent } from '../model/events.js';
import type { OwnEvent } from '../model/own-events.js';
import { fieldsOf } from '../util/objects.js';
import { type CallProgress, reportsIn } from './calls.js';

function approvalIn(event: OwnEvent<'baton.answered' | 'baton.question_expired'>): boolean | undefined {
  if (event.type === 'baton.question_expired') return false;
  const choice = fieldsOf(event.answer).choice ?? event.answer;
  return choice === 'approve' ? true : choice === 'deny' ? false : undefined;
}

/**
 * Says why each call of a turn has no result. A turn logs a tool when it starts, so one that only the model has named
 * did not run. Outside a turn the log cannot tell, and a call has no state.
 */
export class CallStates {
  #turn: number | undefined;
  /** By id, the latest call without a result. */
  readonly #open = new Map<string, CallProgress>();
  /** Those that the open turn has made, started or asked about. */
  readonly #ofTurn = new Set<CallProgress>();
  readonly #byQuestion = new Map<string, CallProgress>();
  /** The calls that the turn left without a result, if the last event ended it. */
  left: CallProgress[] = [];

  get inTurn(): boolean {
    return this.#turn !== undefined;
  }

  /** The id of the open turn. */
  get turn(): number | undefined {
    return this.#turn;
  }

  /** Gives the progress of the calls that the event reports. It changes with later events. */
  add(event: SessionEvent): CallProgress[] {
    this.left = [];
    if (isEvent(event, 'tool_result')) this.#answer(event.id);
    else this.#addOwn(event as OwnEvent);
    return reportsIn(event).map(([as, { id, name }]) => {
      const known = as === 'block' ? undefined : this.#open.get(id);
      // It may be one of the model's calls under another id.
      if (!known && as !== 'block') this.#doubtUnstarted();
      const call = known ?? { id, name: String(name ?? id), started: false };
      call.started = as !== 'block' && this.inTurn;
      call.state = this.inTurn ? 'pending' : undefined;
      this.#open.set(id, call);
      if (this.inTurn) this.#ofTurn.add(call);
      return call;
    });
  }

  #answer(id: string): void {
    const call = this.#open.get(id);
    if (!call) return;
    call.state = undefined;
    this.#open.delete(id);
    this.#ofTurn.delete(call);
  }

  #addOwn(event: OwnEvent): void {
    switch (event.type) {
      case 'baton.turn_started':
        this.#turn = event.turn;
        return;
      case 'baton.turn_step_started':
      case 'baton.turn_step_finished':
      case 'baton.turn_step_failed':
        if ('late' in event) return;
        // A read may begin inside a turn, at its compaction.
        this.#turn = event.turn;
        if (event.kind === 'step') this.#doubtUnstarted();
        return;
      case 'baton.step_started':
        this.#doubtUnstarted();
        return;
      case 'baton.asked': {
        const call = event.call === undefined ? undefined : this.#open.get(event.call);
        if (!call) return;
        call.state = 'waiting';
        // A tool may ask from inside, before it acts. It is logged again when it goes on.
        call.started = false;
        // A question without choices asks for the call's result.
        if (event.choices) call.approval = { id: event.id };
        this.#ofTurn.add(call);
        this.#byQuestion.set(event.id, call);
        return;
      }
      case 'baton.answered':
      case 'baton.question_expired': {
        const call = this.#byQuestion.get(event.question);
        if (call?.state === 'waiting') call.state = 'pending';
        if (call?.approval?.id === event.question) call.approval = { id: event.question, approved: approvalIn(event) };
        this.#byQuestion.delete(event.question);
        return;
      }
      case 'baton.acquired':
        if (event.reason !== 'takeover') return;
        for (const call of this.#ofTurn) if (call.started && call.state === 'pending') call.state = 'interrupted';
        return;
      case 'baton.turn_ended':
        // Only a turn that is stopped in the queue acknowledges nothing.
        if (event.ack !== undefined) this.#endTurn();
        return;
      case 'baton.calls_left':
        this.left = event.notRun.flatMap((id) => this.#open.get(id) ?? []);
        for (const call of this.left) call.state = 'not_run';
        return;
    }
  }

  /** A handler may make a call in a plain step, which does not say so. Then nobody may claim that it did not run. */
  #doubtUnstarted(): void {
    for (const call of this.#ofTurn) call.started ||= call.state !== 'waiting';
  }

  #endTurn(): void {
    this.left = [...this.#ofTurn];
    for (const call of this.left) call.state = call.started ? 'interrupted' : 'not_run';
    this.#turn = undefined;
    this.#ofTurn.clear();
    this.#byQuestion.clear();
  }
}
