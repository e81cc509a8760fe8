import { z } from 'zod';
import { newId } from '../../core/log/create.js';
import type { Log } from '../../core/log/log.js';
import { sibling } from '../../core/log/log.js';
import { callable, durationSchema, keySchema, seqSchema, type WriteOptions } from '../../core/options.js';
import { type PrepareHandoff, transfer } from '../../core/ownership/handoff.js';
import type { Holder } from '../../core/ownership/holder.js';
import type { Tenure } from '../../core/ownership/tenure.js';
import { type Actor, actorKey, actorSchema } from '../../model/actor.js';
import type { NewEvent } from '../../model/events.js';
import { nameSchema } from '../../model/names.js';
import { offerTarget } from '../../store/keys.js';
import type { RequestOf } from '../../store/transitions.js';
import { validate } from '../../util/validate.js';
import { planChildren, type SpawnOptions } from './spawn.js';

/** Who gets a session: an actor, a host or a pool. An actor may come with either of the others. */
export interface Recipient {
  actor?: Actor;
  host?: string;
  pool?: string;
}

interface TransferOptions extends WriteOptions {
  /** For the recipient, and the log. */
  note?: string;
  /** How long the session may stay locked. The default is 30,000. */
  timeoutMs?: number;
  /** Runs while the session is locked. If it throws, nothing changes hands. */
  prepare?: PrepareHandoff;
}

/** For `handoff`, on a lease or a session. */
export interface HandoffOptions extends TransferOptions {
  to: Recipient;
  /** Also gives the recipient a sub-session of kind `user_handoff`. */
  subSession?: boolean | Partial<Pick<SpawnOptions, 'name' | 'pool' | 'input' | 'completion'>>;
}

/** For `broadcast`, on a lease or a session. */
export interface BroadcastOptions extends TransferOptions {
  /** Two or more distinct actors. Each gets a sub-session, which `pool` serves if it is given. */
  to: { actor: Actor; pool?: string; name?: string }[];
  /** Sent to every sub-session. */
  input?: NewEvent | NewEvent[];
  completion?: SpawnOptions['completion'];
}

/** What a handoff needs in place of a lease. */
export interface HandoffPreconditions {
  expectedOwnerVersion: number;
  /** Take the session even from another host's live lease. */
  force?: boolean;
  /** Who asks. An actor who has handed the session on is refused. */
  actor?: Actor;
}

/** What a committed handoff resolves. */
export interface HandedOff {
  ownerVersion: number;
  /** The ids of the sub-sessions that it made, if any. */
  children?: string[];
}

const transferShape = {
  note: z.string().max(4_000).optional(),
  timeoutMs: durationSchema.min(1).default(30_000),
  prepare: callable<PrepareHandoff>().optional(),
  idempotencyKey: keySchema,
};
/** These are checked with the rest of the sub-session. */
const assignmentShape = {
  input: z.custom<SpawnOptions['input']>().optional(),
  completion: z.custom<SpawnOptions['completion']>().optional(),
};
const comparisonSchema = z.strictObject({
  expectedOwnerVersion: seqSchema,
  force: z.boolean().optional(),
  actor: actorSchema.optional(),
});

const handoffSchema = z.strictObject({
  ...transferShape,
  to: z
    .strictObject({ actor: actorSchema.optional(), host: nameSchema.optional(), pool: nameSchema.optional() })
    .refine(({ actor, host, pool }) => (actor ?? host ?? pool) !== undefined, 'name an actor, a host or a pool')
    .refine(({ host, pool }) => host === undefined || pool === undefined, 'name a host or a pool, not both'),
  subSession: z
    .union([
      z.boolean(),
      z.strictObject({ ...assignmentShape, name: nameSchema.optional(), pool: nameSchema.optional() }),
    ])
    .optional(),
});

const broadcastSchema = z.strictObject({
  ...transferShape,
  to: z
    .array(z.strictObject({ actor: actorSchema, pool: nameSchema.optional(), name: nameSchema.optional() }))
    .min(2, 'a broadcast needs two or more recipients')
    .refine((to) => new Set(to.map(({ actor }) => actorKey(actor))).size === to.length, 'a recipient is named twice')
    .refine((to) => new Set(to.map(({ name }, index) => name ?? index)).size === to.length, 'a name is used twice'),
  ...assignmentShape,
});

/** The holder shows its lease, and anyone else the version that they expect. */
export type Authority = Tenure | HandoffPreconditions;

export function splitComparison<Options>(options: Options & HandoffPreconditions): [HandoffPreconditions, Options] {
  const { expectedOwnerVersion, force, actor, ...rest } = { ...options };
  return [{ expectedOwnerVersion, force, actor }, rest as Options];
}

function compare(authority: Authority): { tenure?: Tenure; conditions: Partial<RequestOf<'lock'>> } {
  if ('fence' in authority) return { tenure: authority, conditions: {} };
  const { actor, ...conditions } = validate(comparisonSchema, authority, 'options');
  return { conditions: { ...conditions, actorKey: actor && actorKey(actor) } };
}

/** A retry with the same key must name the same children. */
const uniqueSuffix = (key: string | undefined): string => newId(key).slice(-8);

async function run(
  log: Log<Holder>,
  authority: Authority,
  options: z.output<z.ZodObject<typeof transferShape>> & { to: unknown },
  plan: object,
  children: SpawnOptions[],
): Promise<HandedOff> {
  const { to, note, timeoutMs, prepare, idempotencyKey } = options;
  const { tenure, conditions } = compare(authority);
  await tenure?.save();
  const family =
    children.length > 0 ? await planChildren(log, children, 'user_handoff', 'broadcast' in plan) : undefined;
  const { redact } = log.runtime.rules;
  const request = {
    ...conditions,
    timeoutMs,
    to: JSON.stringify(to),
    plan: JSON.stringify({
      ...plan,
      note: note === undefined ? undefined : JSON.stringify(redact?.(note) ?? note),
      children: family?.children,
    }),
    names: family?.children.map(({ name }) => name),
    limits: family?.limits,
  };
  const keyScope = { detail: [conditions.actorKey, to] };
  const ids = children.map(({ name }) => `${log.ref.id}~${name}`);
  const ownerVersion = await transfer(
    log,
    { request, sids: ids.map((id) => sibling(log, id).ref.sid), prepare, idempotencyKey, keyScope },
    tenure,
  );
  return family ? { ownerVersion, children: ids } : { ownerVersion };
}

/** `turn` is the turn that makes it, whose stop withdraws it. */
export async function handOff(
  log: Log<Holder>,
  authority: Authority,
  given: HandoffOptions,
  turn?: number,
): Promise<HandedOff> {
  const options = validate(handoffSchema, given, 'options');
  const { actor, host, pool } = options.to;
  const target =
    host !== undefined ? offerTarget('host', host) : pool !== undefined ? offerTarget('pool', pool) : undefined;
  const plan = { target, turn, actor: actor && JSON.stringify(actor), actorKey: actor && actorKey(actor) };
  const { subSession, idempotencyKey } = options;
  const child = subSession === true ? {} : subSession;
  const children = child ? [{ ...child, actor, name: child.name ?? `handoff-${uniqueSuffix(idempotencyKey)}` }] : [];
  const done = await run(log, authority, options, plan, children);
  // A repeated key may name a handoff from before this lease.
  if ('fence' in authority && done.ownerVersion > authority.ownerVersion) authority.left('handed_off');
  return done;
}

export async function broadcast(
  log: Log<Holder>,
  authority: Authority,
  given: BroadcastOptions,
): Promise<Required<HandedOff>> {
  const options = validate(broadcastSchema, given, 'options');
  const { input, completion } = options;
  const suffix = uniqueSuffix(options.idempotencyKey);
  const children = options.to.map(({ actor, pool, name }, index) => ({
    name: name ?? `broadcast-${suffix}-${index + 1}`,
    actor,
    pool,
    input,
    completion,
  }));
  const { ownerVersion, children: ids = [] } = await run(log, authority, options, { broadcast: true }, children);
  if ('fence' in authority) authority.ownerVersion = Math.max(authority.ownerVersion, ownerVersion);
  return { ownerVersion, children: ids };
}
