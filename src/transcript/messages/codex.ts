import { isEvent, type SessionEvent, textOf } from '../../model/events.js';
import { fieldsOf } from '../../util/objects.js';
import { countOf } from '../import/format.js';
import type { ClientRecord } from './client-record.js';

/** What Codex writes as the user in the course of a conversation. It begins no turn. */
const NOTICE =
  /^\s*(?:<(?:skill|user_shell_command|turn_aborted|subagent_notification|agent_message_board_notification|goal_context|codex_internal_context|hook_prompt|external_\w+)[ >]|Warning: (?:The maximum number of unified exec|apply_patch was requested|Your account was flagged))/;

/** How many turns the record undoes. */
export function turnsRolledBack({ format, fields }: ClientRecord): number {
  const { type, num_turns: turns } = fieldsOf(fields?.payload);
  return format === 'codex' && type === 'thread_rolled_back' ? countOf(turns) : 0;
}

const isNotice = (event: SessionEvent): boolean => isEvent(event, 'user_input') && NOTICE.test(textOf(event.content));

/** The history without its last turns, and without the notices that led up to them. */
export function rollBack<Link extends { event: SessionEvent; previous: Link | undefined }>(
  head: Link | undefined,
  turns: number,
): Link | undefined {
  let kept = head;
  for (let [link, left] = [head, turns]; link && left > 0; link = link.previous) {
    if (link.event.type !== 'user_input' || isNotice(link.event)) continue;
    left--;
    kept = link.previous;
  }
  while (kept && kept !== head && isNotice(kept.event)) kept = kept.previous;
  return kept;
}
