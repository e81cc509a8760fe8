import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Baton, Lease } from '../../src/index.js';
import { workOnce } from '../../workers/index.js';
import { collect, deploy } from '../support/deployment.js';
import { mortalLease, range } from './shorthand.js';

/** All that a session is, as far as these operations can tell. */
class Model {
  events: { type: string; n: number }[] = [];
  unacknowledged: number[] = [];
  version = 0;
  owner: Lease | undefined;
  orphaned = false;
  held = false;
  actor: string | null = null;
  former: string[] = [];

  handTo(actor: string) {
    if (this.actor !== null && this.actor !== actor) this.former.push(this.actor);
    Object.assign(this, { actor, version: this.version + 1, owner: undefined, orphaned: false });
  }
}

/** A session id, its model while it exists, and every lease that was ever granted on it. */
class World {
  model: Model | undefined;
  readonly leases: Awaited<ReturnType<typeof mortalLease>>[] = [];
  readonly session;
  #events = 0;

  constructor(
    readonly baton: Baton,
    readonly id: string,
  ) {
    this.session = baton.session(id);
  }

  batch(type: string, count: number) {
    return range(1 + count).map(() => ({ type, n: this.#events++, content: '', usage: { input: 1 } }));
  }

  /** The latest lease or the one before, by a handle that has not heard of its end: only Redis can refuse it. */
  lease(choice: number) {
    const { lease } = this.leases.at(choice === 2 ? -2 : -1) ?? {};
    return lease && { handle: this.session.lease(lease.token), lost: lease !== this.model?.owner };
  }

  /** Makes a call, which must fail with the first refusal that applies. Resolves whether none did. */
  async attempt(call: Promise<unknown>, refusals: Record<string, unknown>) {
    const expected = Object.keys(refusals).find((code) => refusals[code]);
    const code = await call.then(
      () => undefined,
      (error) => error.code ?? error,
    );
    expect(code).toBe(expected);
    outcomes.add(code ?? 'done');
    return code === undefined;
  }
}

const outcomes = new Set<string>();
const ACTORS = ['ann', 'bo', 'cy'];

const OPERATIONS: Record<string, (world: World, model: Model | undefined, choice: number) => Promise<unknown>> = {
  async create(world, model) {
    if (await world.attempt(world.baton.create({ id: world.id }), { ALREADY_EXISTS: model })) world.model = new Model();
  },
  async delete(world, model) {
    if (await world.attempt(world.session.delete(), { NOT_FOUND: !model, SESSION_LOCKED: model?.held }))
      world.model = undefined;
  },
  async hold(world, model, choice) {
    if (await world.attempt(world.session.hold(choice === 0), { NOT_FOUND: !model })) model.held = choice === 0;
  },
  async append(world, model, choice) {
    const [events, actor] = [world.batch('llm_response', choice), model?.former[choice] ?? ACTORS[choice]];
    const READ_ONLY = model?.former.includes(actor) && model.actor !== actor;
    const refusals = { NOT_FOUND: !model, LEASE_HELD: model?.owner, READ_ONLY };
    if (await world.attempt(world.session.append(events, { actor }), refusals)) model.events.push(...events);
  },
  async send(world, model, choice) {
    const events = world.batch('user_input', choice);
    if (!(await world.attempt(world.session.send(events), { NOT_FOUND: !model }))) return;
    model.events.push(...events);
    model.unacknowledged.push(...events.map(({ n }) => n));
  },
  async acquire(world, model) {
    const acquiring = mortalLease(world.session);
    if (!(await world.attempt(acquiring, { NOT_FOUND: !model, LEASE_HELD: model?.owner }))) return;
    const granted = await acquiring;
    expect(granted.lease.fence).toBeGreaterThan(world.leases.at(-1)?.lease.fence ?? 0);
    world.leases.push(granted);
    Object.assign(model, { owner: granted.lease, orphaned: false, version: model.version + Number(model.orphaned) });
  },
  async expire(world, model) {
    if (!model?.owner) return;
    await world.leases.at(-1).expire();
    Object.assign(model, { owner: undefined, orphaned: true });
  },
  async reply(world, model, choice) {
    const [lease, events] = [world.lease(choice), world.batch('llm_response', choice)];
    if (!lease) return;
    const [oldest] = model && choice === 0 ? await collect<{ seq: number }>(world.session.pendingInput()) : [];
    if (!(await world.attempt(lease.handle.append(events, { ack: oldest?.seq }), { LEASE_LOST: lease.lost }))) return;
    model.events.push(...events);
    if (oldest) model.unacknowledged.shift();
  },
  async release(world, model, choice) {
    const lease = world.lease(choice);
    await lease?.handle.release();
    if (lease && !lease.lost) model.owner = undefined;
  },
  async handOver(world, model, choice) {
    const [lease, actor] = [world.lease(choice), ACTORS[choice]];
    if (lease && (await world.attempt(lease.handle.handoff({ to: { actor } }), { LEASE_LOST: lease.lost })))
      model.handTo(actor);
  },
  async compareAndSet(world, model, choice) {
    const [actor, force, stale] = [ACTORS[choice], choice === 1, choice === 2];
    const expectedOwnerVersion = (model?.version ?? 0) + Number(stale);
    const refusals = { NOT_FOUND: !model, VERSION_CONFLICT: stale, LEASE_HELD: model?.owner && !force };
    if (await world.attempt(world.session.handoff({ expectedOwnerVersion, force, to: { actor } }), refusals))
      model.handTo(actor);
  },
  async work({ baton }, _, choice) {
    const { failures, retention } = await workOnce(baton, choice === 0 ? { only: ['archiver'] } : {});
    expect(failures).toEqual([]);
    if (retention.length > 0) outcomes.add('cold');
  },
};

async function compare({ baton, session, model }: World) {
  const { sessions } = await baton.list();
  if (!model) return expect(sessions).toEqual([]);
  const records = await collect<{ seq: number; event: { type: string } }>(session.read());
  expect(records.map(({ seq }) => seq)).toEqual(range(records.length, 1));
  expect(records.map(({ event }) => event).filter(({ type }) => !type.startsWith('baton.'))).toEqual(model.events);
  expect((await collect(session.pendingInput())).map(({ event }) => event.n)).toEqual(model.unacknowledged);
  expect(sessions).toMatchObject([
    {
      lastSeq: records.length,
      ownerVersion: model.version,
      holder: model.owner ? 'mortal' : null,
      held: model.held,
      currentActor: model.actor,
      previousActors: model.former,
      summary: { tokenTotal: model.events.filter(({ type }) => type === 'llm_response').length },
    },
  ]);
}

test('any sequence of operations does what a simple model says, wherever the records are', async () => {
  const { baton } = await deploy();
  const names = [
    ...Object.keys(OPERATIONS),
    'create',
    'acquire',
    'acquire',
    'reply',
    'reply',
    'work',
    'append',
    'compareAndSet',
  ];
  const steps = fc.array(fc.tuple(fc.constantFrom(...names), fc.nat(2)), { maxLength: 50, size: 'max' });
  let runs = 0;
  const property = fc.asyncProperty(fc.noBias(steps), async (operations) => {
    const world = new World(baton.tenant(`run-${runs++}`), 's');
    await world.baton.project().configure({ retention: { coldAfterMs: 0 } });
    for (const [name, choice] of [['create', 0] as const, ...operations]) {
      await OPERATIONS[name](world, world.model, choice);
      await compare(world);
    }
    expect(await world.baton.verify()).toMatchObject({ problems: [], branches: [] });
    await world.baton.project().configure({ retention: null });
  });
  await fc.assert(property, { seed: 1, numRuns: 12 });
  const expected = 'done cold NOT_FOUND ALREADY_EXISTS LEASE_HELD LEASE_LOST VERSION_CONFLICT READ_ONLY';
  expect([...outcomes]).toEqual(expect.arrayContaining(expected.split(' ')));
});
