import { collect, deploy } from '../../support/deployment.js';

export * from '../history/support.js';

export const FILE = { kind: 'file', path: 'src/a.ts', sha256: 'a'.repeat(64), size: 3 };

/** A deployment with a session `root`, and its lease. */
export async function deployRoot(options = {}) {
  const deployment = await deploy();
  const root = await deployment.baton.create({ id: 'root', actor: 'ann', ...options });
  return { ...deployment, root, lease: await root.acquire() };
}

export async function finish(child, report = {}) {
  const lease = await child.acquire();
  await lease.report(report);
  await lease.release();
  return child;
}

export const eventsOfType = async (session, type) =>
  (await collect(session.read({ types: [type] }))).map(({ event }) => event);
export const inputOf = async (session) => (await collect(session.pendingInput())).map(({ event }) => event);
export const statusOf = async (session) => (await session.info()).status;
export const childStatusOf = async (session) => (await session.info()).lineage.status;
export const childrenOf = async (session) => (await session.tree()).children.map(({ info }) => info.id);

/** Work that ends only when its signal aborts. */
export const untilAborted = ({ signal }) =>
  new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
