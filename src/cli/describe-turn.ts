// How a turn reads in a terminal.
import type { SessionEvent, TurnSummary } from '../index.js';
import { fieldsOf, stringOf } from '../util/objects.js';
import { describeValue } from './describe.js';
import { count, oneLine, table, toJson } from './output.js';

const TEXT_COLUMNS = 200;

type Line = [at: string, what: string, details: string];

/** A message's text, and any other event as JSON. */
export function describeEvent(event: SessionEvent): string {
  const { type, content } = event;
  if (type !== 'user_input' && type !== 'llm_response') return toJson(event);
  if (!Array.isArray(content)) return describeValue(content);
  return content.map((block) => stringOf(fieldsOf(block).text) ?? `[${fieldsOf(block).type}]`).join('\n');
}

function took(from: string | undefined, to: string | undefined): string {
  return from && to ? ` after ${(Date.parse(to) - Date.parse(from)) / 1000} s` : '';
}

function stepLine({
  key,
  kind,
  name,
  status,
  startedAt,
  endedAt,
  failures,
  error,
}: TurnSummary['steps'][number]): Line {
  const outcome = status === 'interrupted' ? 'interrupted, and may have run' : status + took(startedAt, endedAt);
  const failed = error ? `; ${count(failures, 'failure')}: ${error.message}` : '';
  return [startedAt ?? endedAt ?? '', kind, `${key}${name ? ` (${name})` : ''}: ${outcome}${failed}`];
}

function waitLine(wait: TurnSummary['waits'][number]): Line {
  const { key, kind, status, startedAt, endedAt, deadline, question, input } = wait;
  const subject = question ? `"${oneLine(question.prompt, 100)}"` : key;
  if (status === 'open') return [startedAt, kind, `${subject}: waiting${deadline ? ` until ${deadline}` : ''}`];
  const result = 'answer' in wait ? `answered ${describeValue(wait.answer)}` : input ? `took seq ${input}` : status;
  return [startedAt, kind, `${subject}: ${result}${took(startedAt, endedAt)}`];
}

/** A turn's input, then its attempts, steps and waits in the order in which they began, and its outcome. */
export function describeTurn(turn: TurnSummary): string {
  const { id, status, retryOf, sentAt, endedAt, error, reply } = turn;
  const work: Line[] = [
    ...turn.failedAttempts.map(
      ({ at, error }, index): Line => [at, `attempt ${index + 1}`, `failed: ${error.message}`],
    ),
    ...turn.steps.map(stepLine),
    ...turn.waits.map(waitLine),
  ];
  const lines: Line[] = [[sentAt, 'sent', describeEvent(turn.input)], ...work.sort(([a], [b]) => a.localeCompare(b))];
  if (endedAt) lines.push([endedAt, status, error?.message ?? reply.map(describeEvent).join(' ')]);
  const rows = lines.map(([at, what, details]) => [at, what, oneLine(details, TEXT_COLUMNS)]);
  return `Turn ${id}${retryOf ? `, a retry of ${retryOf}` : ''}: ${status}\n${table([], rows)}`;
}
