import { type Fields, fieldsOf, isFields, stringOf } from '../../util/objects.js';
import { countOf, growth, type Usage } from './format.js';

/** A fork copies its parent's lines in one go, and no model answers this soon. */
const COPYING_MS = 1_000;

function usageOf(tokens: Fields): Usage {
  return {
    input: countOf(tokens.input_tokens),
    output: countOf(tokens.output_tokens),
    cacheRead: countOf(tokens.cached_input_tokens),
    cacheWrite: 0,
  };
}

/** A UUID of version 7 begins with its time, so such ids sort by age. */
const timedId = (id: unknown): string | undefined => stringOf(id)?.match(/^[0-9a-f]{8}-[0-9a-f]{4}(?=-7)/)?.[0];

/** The tokens that a rollout used itself. A fork's running totals begin at its parent's, or copy them line by line. */
export class OwnUsage {
  private counted: Usage | undefined;
  private session: Fields | undefined;
  private isFork = false;
  /** When the copy of the parent's lines was written. */
  private copiedAt: number | undefined;
  /** Whether the turn began before the session did, if their ids can tell. */
  private isParentsTurn: boolean | undefined;

  /** Gives what the line adds, if anything. */
  add({ type, payload, timestamp }: Fields): Usage | undefined {
    const fields = fieldsOf(payload);
    const at = Date.parse(String(timestamp));
    if (type === 'session_meta') {
      this.session ??= fields;
      this.isFork ||= typeof this.session.forked_from_id === 'string' || fields.id !== this.session.id;
      if (fields.id !== this.session.id && !this.counted) this.copiedAt ??= at;
    }
    const [turn, session] = [timedId(fields.turn_id), timedId(this.session?.id)];
    const beginsTurn = type === 'turn_context' || fields.type === 'task_started';
    if (this.isFork && beginsTurn) this.isParentsTurn = turn && session ? turn < session : undefined;

    const { total_token_usage: totals, last_token_usage: last } = fieldsOf(fields.info);
    if (type !== 'event_msg' || fields.type !== 'token_count' || !isFields(totals)) return undefined;
    const [total, counted] = [usageOf(totals), this.counted];
    this.counted = total;
    if (this.isParentsTurn ?? (this.copiedAt !== undefined && at - this.copiedAt < COPYING_MS)) return undefined;
    // A total that falls has started again. What a first total has beyond the last response was used elsewhere.
    const goesOn = counted && total.input >= counted.input;
    const usage = goesOn ? growth(total, counted) : isFields(last) ? usageOf(last) : total;
    return usage.input + usage.output > 0 ? usage : undefined;
  }
}
