import { until } from '../../support/until.js';

export const spends = (input: number, rest = {}) => ({ type: 'llm_response', content: 'x', usage: { input, ...rest } });
export const usage = (input: number, output = 0, cacheRead = 0, cacheWrite = 0) => ({
  input,
  output,
  cacheRead,
  cacheWrite,
});
export const summaryOf = async (session) => (await session.info()).summary;

/** Resolves the session's info once it waits for the budget of `id`. */
export const awaiting = (session, id = session.id) =>
  until(() =>
    session.info().then(
      (info) => info.awaitsBudgetOf === id && info,
      () => undefined,
    ),
  );

/** A handler that makes model calls of ten tokens each, one after another, and notes each call that ran. */
export function spender(times: number) {
  const ran: string[] = [];
  const handler = async (turn) => {
    for (let call = 0; call < times; call++) {
      await turn.model(`m${call}`, () => {
        ran.push(`${turn.session.id} ${call}`);
        return spends(10);
      });
    }
  };
  return { ran, handler };
}
