import type { SessionEvent, SessionRecord } from '../../../index.js';
import { fieldsOf } from '../../../util/objects.js';
import { messageOf, wordsOf } from '../messages.js';
import type { GraphRun } from './scope.js';
import { serialise } from './stored.js';

/** The event of the last message of the graph's output, if this turn has made it, and then its structured response. */
export async function replyOf(run: GraphRun, output: unknown): Promise<SessionEvent[]> {
  const { messages, structuredResponse } = fieldsOf(output);
  const asEvent = async (value: unknown): Promise<SessionEvent[]> =>
    value === undefined ? [] : [{ type: 'graph_output', output: JSON.parse(JSON.stringify(value)) }];
  if (!Array.isArray(messages)) return asEvent(output);
  return [...(await lastMessageOf(run, messages.at(-1))), ...(await asEvent(structuredResponse))];
}

async function lastMessageOf({ turn, calls }: GraphRun, message: unknown): Promise<SessionEvent[]> {
  const said = messageOf(fieldsOf(await serialise(message)), true)?.event;
  if (said?.type !== 'llm_response' && said?.type !== 'tool_result') return [];
  const words = wordsOf(said);
  let found: SessionRecord | undefined;
  for await (const record of turn.session.read({ after: calls.input.seq, types: [said.type, 'context'] })) {
    if (!record.event.sidechain && wordsOf({ ...record.event, type: said.type }) === words) found = record;
  }
  if (found?.event.type === said.type) return [calls.replyOf(found)];
  // The conversation has it as an edit, so this copy is only for those who wait for the reply.
  return found ? [{ type: said.type, content: said.content, sidechain: true }] : [];
}
