import type { SessionEvent } from '../../model/events.js';
import { type Fields, fieldsOf, stringOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { chatEvents } from './chat.js';
import type { Format } from './format.js';

const NOT_SAVED = 'Cursor did not save the result of this call.';

/** A line as events. Cursor saves neither the id of a call nor its result, so the call is named by its `place`. */
export function cursorEvents(line: Fields, place: number): SessionEvent[] {
  const { type, role, message } = line;
  if (role === undefined && typeof type === 'string') {
    return [line.status === 'error' ? { type: 'error', message: stringOf(line.error) } : { type: `cursor.${type}` }];
  }
  const { content } = fieldsOf(message);
  if (typeof content === 'string') return chatEvents({ role, content });
  if (!Array.isArray(content)) throw invalid('message.content', 'expected a string or a list of blocks');
  // Without a result, the call would read as cut off and the model's next response as part of this one.
  const results: SessionEvent[] = [];
  const blocks = content.map((block: unknown, at) => {
    const fields = fieldsOf(block);
    if (fields.type !== 'tool_use' || typeof fields.id === 'string') return block;
    const id = `call_${place}_${at}`;
    results.push({ type: 'tool_result', id, content: NOT_SAVED, isError: false });
    return { ...fields, id };
  });
  return [...chatEvents({ role, content: blocks }), ...results];
}

export const cursor: Format = {
  name: 'cursor',
  recognises: (line) =>
    typeof line.role === 'string' && !('type' in line) && !('content' in line) && 'content' in fieldsOf(line.message),
  createMapper: () => {
    let place = 0;
    return (line) => cursorEvents(line, ++place);
  },
};
