import { Baton } from '../../../src/api/baton.js';
import { collect, deploy } from '../../support/deployment.js';
import { until } from '../../support/until.js';

export { input, note, refusal } from '../../core/shorthand.js';

export const POOL = { pool: 'chat' };
export const QUICK = { retry: { initialMs: 1, attempts: 3 } };
export const says = (content) => ({ type: 'llm_response', content });

/** A deployment with one agent and one session of its pool. */
export async function withAgent(handler, options = {}, connection = {}) {
  const deployment = await deploy(connection);
  const server = deployment.baton.agent({ ...POOL, ...options }, handler);
  return { ...deployment, server, session: await deployment.baton.create({ id: 's', ...POOL }) };
}

/** Holds a step until `open` is called. */
export function gate() {
  let open: (value?: unknown) => void;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  const state = { entered: 0, signal: undefined };
  const pass = ({ signal }) => {
    Object.assign(state, { entered: state.entered + 1, signal });
    return opened;
  };
  return { open, pass, state, entered: (times = 1) => until(() => state.entered >= times) };
}

export const questionsOf = async (session, count = 1) =>
  (await until(() => session.info().then((info) => info.questions.length === count && !info.holder && info))).questions;
export const waiting = (session) => until(async () => (await session.info()).turn?.status === 'waiting');
export const settled = (session) => until(() => session.info().then((info) => !info.pendingInput && !info.holder));
export const ofType = async (session, type: string) =>
  (await collect(session.read({ types: [type] }))).map(({ event }) => event);

/** The record as Redis holds it. */
export async function recordOf(baton, id = 's') {
  const { store } = Baton.runtimeOf(baton);
  return (await store.inspectStored([store.keys.session('default', id)], []))[0].fields;
}
