import type { Actor, Session } from '../../../index.js';
import { BatonError } from '../../../index.js';
import { hasCode } from '../../../util/errors.js';
import { defined, type Fields, fieldsOf, stringOf } from '../../../util/objects.js';
import { type CallQuestion, isApproved, turnOfReply } from './reply.js';
import type { ClientMessage } from './requests.js';
import { type Position, readReply } from './stream.js';

function refusal(session: Session, problem: string): BatonError {
  return new BatonError('INVALID_TRANSITION', `${problem} Reload the chat.`, {
    session: session.id,
    reason: 'question_not_open',
  });
}

/** What the page says to this question, if anything. */
function answerIn(parts: Fields[], { id, call, isApproval }: CallQuestion): Fields | undefined {
  if (isApproval) {
    const approvals = parts
      .filter(({ state }) => state === 'approval-responded')
      .map((part) => fieldsOf(part.approval));
    const { approved, reason } = approvals.find((approval) => approval.id === id) ?? {};
    if (typeof approved !== 'boolean') return undefined;
    return approved ? { choice: 'approve' } : defined({ choice: 'deny', reason: stringOf(reason) });
  }
  const { state, output = null, errorText } = parts.find(({ toolCallId }) => toolCallId === call) ?? {};
  if (state === 'output-error') return { errorText: stringOf(errorText) ?? '' };
  return state === 'output-available' ? { output } : undefined;
}

/**
 * Gives the turn the approvals and the tool outputs in the last step of the page's copy of its reply, and resolves
 * where that copy ends. A request that comes twice does no harm. A decision that comes too late is refused.
 */
export async function answerQuestions(session: Session, message: ClientMessage, actor?: Actor): Promise<Position> {
  const turn = turnOfReply(message.id);
  const step = message.parts.filter(({ type }) => type === 'step-start').length;
  const parts = message.parts.slice(message.parts.findLastIndex(({ type }) => type === 'step-start') + 1);
  const asked = async (): Promise<CallQuestion[]> =>
    turn === undefined ? [] : (await readReply(session, turn)).questions.filter((each) => each.step === step);

  const given = (await asked()).flatMap((question) => {
    const answer = answerIn(parts, question);
    return answer ? { question, answer } : [];
  });
  if (turn === undefined || given.length === 0)
    throw refusal(session, "The last message is neither the user's nor an answer to a question of this chat.");

  for (const { question, answer } of given.filter(({ question }) => question.open)) {
    await session.answer(question.id, answer, { actor }).catch((error: unknown) => {
      if (!hasCode(error, 'INVALID_TRANSITION')) throw error;
    });
  }
  const stored = new Map((await asked()).map(({ id, answer }) => [id, answer]));
  for (const { question, answer } of given) {
    const taken = stored.get(question.id);
    if (taken === undefined) throw refusal(session, 'The question has expired, or its turn was stopped.');
    if (question.isApproval && isApproved(taken) !== isApproved(answer))
      throw refusal(session, `The call has already been ${isApproved(taken) ? 'approved' : 'denied'}.`);
  }
  return { turn, after: Math.max(...given.map(({ question }) => question.seq)) };
}
