import type { SessionEvent, ToolCall, Turn } from '../../index.js';
import { fieldsOf, isFields, stringOf } from '../../util/objects.js';

/** For every adapter's `turnHandler`. */
export interface ApprovalOptions {
  /** How long a question about a tool call stays open. After that the call is denied. The default is for ever. */
  approvalTimeoutMs?: number;
}

/** What was decided about a call. One that is approved is to run with this `input`. */
export type Decision = { approved: true; input: unknown; edited: boolean } | { approved: false; message: string };

/** A question holds 64 KiB. */
const MAX_INPUT_BYTES = 60_000;
const PREVIEW_CHARACTERS = 8_000;

/** A large input is in the log with the model's call, so the question has only its beginning. */
function describe({ name, input = {} }: ToolCall): unknown {
  const text = JSON.stringify(input);
  if (Buffer.byteLength(text) <= MAX_INPUT_BYTES) return { name, input };
  return { name, inputStart: text.slice(0, PREVIEW_CHARACTERS).toWellFormed(), inputCharacters: text.length };
}

/**
 * Asks a person whether a call may run. The answer is `'approve'`, `'deny'`, `{ choice: 'approve', input }` or
 * `{ choice: 'deny', reason }`. Like any wait, it does not settle in the run that opens it, so ask about several calls
 * under one `Promise.all`.
 */
export async function askApproval(
  turn: Turn,
  key: string,
  call: ToolCall,
  { approvalTimeoutMs: timeoutMs, editable = true }: ApprovalOptions & { editable?: boolean } = {},
): Promise<Decision> {
  const answer = await turn.ask(key, {
    prompt: `May the agent call ${call.name}?`,
    choices: ['approve', 'deny'],
    fields: { approve: editable ? ['input'] : [], deny: ['reason'] },
    data: describe(call),
    call: call.id,
    timeoutMs,
  });
  const { choice, input, reason } = isFields(answer) ? answer : fieldsOf({ choice: answer });
  if (choice === 'approve')
    return { approved: true, input: input === undefined ? call.input : input, edited: input !== undefined };
  const why = answer === undefined ? 'nobody approved it in time' : 'a person denied it';
  const words = reason ? ` Their reason: ${stringOf(reason) ?? JSON.stringify(reason)}` : '';
  return { approved: false, message: `This call was not run: ${why}.${words}` };
}

/** Settles a call that was denied, so that nothing says that it may have run. */
export function deniedResult(id: string, message: string): SessionEvent {
  return { type: 'tool_result', id, content: message, isError: true, denied: true };
}
