// What a host does with a session of its pool: the task in each input, and then one `done` with the acknowledgement.
import { attempt, digest, granted } from './history.mjs';
import { appendEvents, handOn } from './moves.mjs';
import { seat } from './seat.mjs';
import { TASKS } from './tasks.mjs';

async function answerInbox(lease) {
  for await (const input of lease.inbox()) {
    const { seq, event } = input;
    try {
      await TASKS[event.task]?.(lease, input);
    } catch (error) {
      // A cancelled run has acknowledged its input.
      if (error.code === 'CANCELLED') continue;
      throw error;
    }
    // After a rollback the seq may be another record's, so the reply also names its input by content.
    await appendEvents(lease, [{ type: 'done', input: seq, answers: digest(input) }], { ack: seq });
    if (event.task === 'handoff') await handOn(lease);
  }
}

export async function serve(lease) {
  await granted(lease, seat);
  await attempt('serve', lease.session, { fence: lease.fence }, () => answerInbox(lease));
}
