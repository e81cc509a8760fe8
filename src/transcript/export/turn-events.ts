import type { OwnEvent } from '../../model/own-events.js';
import { isoOf } from '../../util/time.js';

const WAITS = {
  sleep: 'Sleeping',
  input: 'Waiting for input',
  child: 'Waiting for a sub-session',
  handoff: 'Handing off',
  retry: 'Pausing before a retry',
};

const nextAttempt = (retryMs: number | undefined): string =>
  retryMs === undefined ? '' : ` (next attempt in ${retryMs / 1000} s)`;

function deadlineOf({ timeoutMs, at }: OwnEvent<'baton.wait_opened'>): string {
  if (timeoutMs !== undefined) return `, for up to ${timeoutMs / 1000} s`;
  return at === undefined ? '' : `, until ${isoOf(at)}`;
}

/** A turn's attempts, waits and outcome, and timers, for a person. Deltas and bookkeeping give nothing. */
export function describeTurnEvent(event: OwnEvent): [label: string, text?: string] | undefined {
  switch (event.type) {
    case 'baton.turn_started':
      return [`Turn ${event.turn} started`];
    case 'baton.turn_ended':
      return [`Turn ${event.turn} ${event.status}`, event.error?.message];
    case 'baton.turn_retried':
      return [`Turn ${event.turn} retried`];
    case 'baton.attempt_failed':
      return ['Attempt failed', event.error.message + nextAttempt(event.retryMs)];
    case 'baton.turn_step_finished':
      if (event.late) return ['Step finished late', event.key];
      return event.kind === 'step' ? ['Step finished', event.key] : undefined;
    case 'baton.turn_step_failed': {
      const label = event.mayHaveRun ? 'Step interrupted' : 'Step failed';
      return [label, `${event.key}: ${event.error.message}${nextAttempt(event.retryMs)}`];
    }
    case 'baton.wait_opened':
      return [WAITS[event.kind], event.key + deadlineOf(event)];
    case 'baton.wait_ended':
      if (event.input !== undefined) return ['Wait ended', `${event.key}, with the input at seq ${event.input}`];
      return [event.closed ? 'Wait closed' : 'Wait ended', event.key];
    case 'baton.timer_set':
      return ['Timer set', `${event.name}, for ${isoOf(event.at)}`];
    case 'baton.timer_cleared':
      return ['Timer cleared', event.name];
    default:
      return undefined;
  }
}
