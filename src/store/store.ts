import { setTimeout } from 'node:timers/promises';
import type { Field, SessionFields, StoredFields } from '../model/fields.js';
import { decodeFields } from '../model/fields.js';
import { parseSid } from '../model/names.js';
import { forEachConcurrently, groupBy } from '../util/concurrent.js';
import { Appends } from './appends.js';
import { Availability } from './availability.js';
import { ChangeStreams } from './changes.js';
import { barrierFor, type Durability } from './durability.js';
import { Format1 } from './format-1.js';
import { Indexes } from './indexes.js';
import type { Partition } from './keys.js';
import { Keys, type Ref } from './keys.js';
import { Link } from './link.js';
import { Listing } from './listing.js';
import { Namespace } from './namespace.js';
import { Offers } from './offers.js';
import { Permits } from './permits.js';
import { PoolIndex } from './pool-index.js';
import { Positions } from './positions.js';
import { Receipts } from './receipts.js';
import { closed, type Refusal, refusalError } from './refusals.js';
import { RetentionSchedule } from './retention-schedule.js';
import type { Script as AnyScript } from './script-call.js';
import { ServerCheck } from './server-check.js';
import { describeServer, type ServerFacts } from './servers.js';
import { Subscriptions } from './subscriptions.js';
import type { Tail } from './tail.js';
import { type TailOptions, Tails } from './tails.js';
import { openTopology, STALL_SHARE, type Topology, type TopologyOptions } from './topology.js';
import { type RunOptions, Transactions } from './transactions.js';
import type { AnswerOf, Renewed, RequestOf, Transition } from './transitions.js';
import { WebhookStore } from './webhooks.js';

export interface StoreOptions extends TopologyOptions {
  namespace: string;
}

/** What the store cannot do by itself, since it takes the archive. */
export interface ArchiveAccess {
  thaw(ref: Ref): Promise<void>;
  /** Resolves whether Redis may be written to after all. */
  rejoin(): Promise<boolean>;
}

export interface Renewable {
  ref: Ref;
  fence: number;
  ackedWrite: number;
  ttlMs: number;
}

/** Fields of a session in Redis, or the row of a cold one, or neither. */
export interface Inspected<Read = StoredFields> {
  now: number;
  fields?: Read;
  row?: string;
  treeEntry?: string;
}

const MAX_SESSIONS_A_CALL = 200;
const THAWS_AT_ONCE = 16;

/** The one way to Redis. */
export class Store {
  readonly topology: Topology;
  readonly keys: Keys;
  readonly subscriptions: Subscriptions;
  readonly appends: Appends;
  readonly indexes: Indexes;
  readonly listing: Listing;
  readonly retention: RetentionSchedule;
  readonly changes: ChangeStreams;
  readonly offers: Offers;
  readonly permits: Permits;
  readonly poolIndex: PoolIndex;
  readonly namespace: Namespace;
  readonly webhooks: WebhookStore;
  readonly availability = new Availability();
  archiveAccess: ArchiveAccess | undefined;
  readonly positions: Positions;
  readonly format1: Format1;
  readonly #data: Link;
  readonly #control: Link;
  readonly #transactions: Transactions;
  readonly #urgentTransactions: Transactions;
  readonly #tails: Tails;
  readonly #receipts = new Receipts();
  readonly #timeoutMs: number;
  #durability: Durability = 'primary';
  readonly #parent: Store | undefined;
  readonly #restorers = new Set<Store>();
  #draining = false;
  #probing: Promise<unknown> | undefined;
  #closed = false;

  private constructor(topology: Topology, keys: Keys, timeoutMs: number, parent?: Store) {
    this.#parent = parent;
    this.topology = topology;
    this.keys = keys;
    this.subscriptions = new Subscriptions(topology);
    this.#timeoutMs = timeoutMs;
    this.#data = new Link(topology, keys.home, timeoutMs, this.availability);
    this.#control = new Link(topology, keys.home, timeoutMs, this.availability, { mayIdle: true });
    this.appends = new Appends(this.#data, this.#receipts);
    this.#transactions = new Transactions(this.#data, this.#receipts);
    this.#urgentTransactions = new Transactions(this.#control, this.#receipts);
    this.#tails = new Tails(this.#data);
    this.indexes = new Indexes(this.#data, this.keys);
    this.listing = new Listing(this.#data, this.keys, this.indexes);
    this.retention = new RetentionSchedule(this.#data, this.indexes);
    this.offers = new Offers(this.#data, this.keys);
    this.changes = new ChangeStreams(this.#data);
    this.permits = new Permits(this.#control);
    this.poolIndex = new PoolIndex(this.#data, this.keys, this.indexes, this.listing);
    this.namespace = new Namespace(this.#data, this.keys);
    this.webhooks = new WebhookStore(this.#data, this.keys, this.indexes);
    this.positions = new Positions(this.#data, this.keys);
    this.format1 = new Format1(this.#data, this.keys, topology);
  }

  static async open(options: StoreOptions): Promise<Store> {
    const store = new Store(await openTopology(options), new Keys(options.namespace), options.timeoutMs);
    await store.#findShards().catch((error: unknown) => {
      store.close();
      throw error;
    });
    return store;
  }

  /** From now on, each new connection is checked before it is used. */
  checkServers(catchUp: () => Promise<void>): void {
    const check = new ServerCheck(this.keys, this.topology, this.#timeoutMs * STALL_SHARE, catchUp);
    this.#data.serverCheck = this.#control.serverCheck = check;
  }

  /** A store with its own connections, which waits for no check or replica and may write to a closed partition. */
  forRestore(): Store {
    if (this.#closed) throw closed();
    const store = new Store(this.topology, this.keys, this.#timeoutMs, this);
    this.#restorers.add(store);
    return store;
  }

  /** Each primary that has a partition. */
  servers(durability: Durability = 'primary'): Promise<ServerFacts[]> {
    const nodes = groupBy(this.keys.partitions, ({ slot }) => this.topology.nodeOf(slot) ?? '');
    return Promise.all(
      [...nodes].map(([node, [{ slot, ready } = this.keys.home]]) =>
        this.#data.send(slot, 'other', (redis) => describeServer(redis, node, ready, durability, this.#waitMs)),
      ),
    );
  }

  requireDurability(level: Durability, servers: ServerFacts[]): void {
    this.#durability = level;
    for (const { uptimeMs } of servers) this.availability.interrupted(uptimeMs);
    this.#data.barrier = this.#control.barrier = barrierFor(level, servers, this.#waitMs);
  }

  /** At `replicated`, finds out in the background whether each primary has a replica, which only a write can show. */
  probeReplicas(): void {
    if (this.#durability !== 'replicated') return;
    const nodes = groupBy(this.keys.partitions, ({ slot }) => this.topology.nodeOf(slot));
    const probe = ([{ slot, prefix } = this.keys.home]: Partition[]): Promise<unknown> =>
      this.#control.send(slot, 'write', (redis) => redis.set(`${prefix}probe`, '', 'PX', this.#timeoutMs));
    this.#probing ??= Promise.allSettled([...nodes.values()].map(probe)).finally(() => {
      this.#probing = undefined;
    });
  }

  /** Changes with each new connection that records come by, and so with each failover and restart. */
  get generation(): number {
    return this.#data.opened + this.subscriptions.opened;
  }

  /** The connection that a session is read by. It is another after each failover or restart of that session's server. */
  connectionOf({ partition }: Ref): Promise<object> {
    return this.#data.send(partition.slot, 'other', async (redis) => redis);
  }

  /** Every command but pub/sub goes by one of these. */
  get links(): Link[] {
    return [this.#data, this.#control];
  }

  get waitsForDurability(): boolean {
    return this.#durability !== 'primary';
  }

  /** Runs one of the scripts that stand on lua/lib/transaction.lua. A refusal is thrown. */
  run<Script extends Transition>(
    script: Script,
    ref: Ref,
    request: RequestOf<Script>,
    options: RunOptions = {},
  ): Promise<AnswerOf<Script>> {
    return this.transact(script, ref, request, options);
  }

  /** As `run`, but also for a script that is not the library's. */
  async transact<Answer>(script: AnyScript, ref: Ref, request: object, options: RunOptions): Promise<Answer> {
    if (this.#draining && !options.urgent && !options.housekeeping) throw closed();
    const sids = new Set([ref.sid, ...(options.sids ?? [])]);
    const transactions = options.urgent ? this.#urgentTransactions : this.#transactions;
    const whole = this.#parent ? { ...request, restoring: true } : request;
    let rejoined = false;
    for (;;) {
      const answer = JSON.parse(await transactions.send(script, ref, [...sids], whole, options)) as object;
      if (!('refused' in answer)) return answer as Answer;
      const refusal = answer as Refusal;
      if (refusal.refused === 'NOT_READY') this.availability.interrupted();
      if (refusal.refused === 'NEEDS') {
        for (const sid of refusal.sids ?? []) sids.add(sid);
      } else if (refusal.refused === 'COLD' && this.archiveAccess) {
        const thaw = options.thaw ?? this.archiveAccess.thaw;
        const cold = refusal.sids ?? [refusal.sid ?? ref.sid];
        await forEachConcurrently(cold, THAWS_AT_ONCE, (sid) => thaw(this.keys.fromSid(sid)));
      } else if (refusal.refused === 'NOT_READY' && !rejoined && (await this.archiveAccess?.rejoin())) {
        rejoined = true;
      } else {
        throw refusalError(refusal, parseSid(refusal.sid ?? ref.sid).id);
      }
    }
  }

  /** Renews leases of one partition, or where Redis has no shards of any, by the connection that large appends cannot block. */
  async renewEach(leases: Renewable[]): Promise<(Renewed | Refusal)[]> {
    const keys = leases.flatMap(({ ref }) => [ref.record, ref.partition.index]);
    const terms = leases.map(({ fence, ackedWrite, ttlMs }) => `${fence} ${ackedWrite} ${Math.ceil(ttlMs)}`);
    const { slot } = (leases[0] as Renewable).ref.partition;
    const reply = await this.#control.script(slot, 'renew', keys, [terms.join('\n')], 'write');
    const answers = JSON.parse(reply) as (Renewed | Refusal)[];
    // So a holder's deadlines need neither a worker nor a pool.
    for (const { ref } of leases.filter((_, at) => 'due' in (answers[at] ?? {})))
      this.run('reap', ref, {}, { housekeeping: true }).catch(() => undefined);
    return answers;
  }

  /** A refusal is thrown. */
  async renew(lease: Renewable): Promise<Renewed> {
    const [answer = {}] = await this.renewEach([lease]);
    if ('refused' in answer) throw refusalError(answer, lease.ref.id);
    return answer;
  }

  /** Resolves undefined when there is no such session, or when another archiver has it. */
  async tail(ref: Ref, options: TailOptions): Promise<Tail | undefined> {
    const found = await this.#tails.read(ref, options);
    if (found === 'not_ready' && options.purpose !== 'flush') await this.#requireReady(ref);
    return typeof found === 'object' ? found : undefined;
  }

  /** Reads the named fields of each session. */
  async inspect<Names extends Field>(
    refs: Ref[],
    names: readonly Names[],
    options?: { whileUnready?: boolean },
  ): Promise<Inspected<SessionFields<Names>>[]> {
    const found = await this.inspectStored(refs, names, options);
    return found.map(({ fields, ...rest }) => ({ ...rest, fields: fields && decodeFields(fields, names) }));
  }

  /** As `inspect`, but as Redis holds them, and all of them when none is named. */
  async inspectStored(refs: Ref[], fields: readonly Field[], { whileUnready = false } = {}): Promise<Inspected[]> {
    const found = new Map<Ref, Inspected>();
    const names = JSON.stringify(fields);
    const calls = [...groupBy(refs, (ref) => ref.partition)].flatMap(([{ slot, ready, cold, trees }, all]) =>
      Array.from({ length: Math.ceil(all.length / MAX_SESSIONS_A_CALL) }, async (_, call) => {
        const some = all.slice(call * MAX_SESSIONS_A_CALL, (call + 1) * MAX_SESSIONS_A_CALL);
        const keys = [ready, cold, trees, ...some.map((ref) => ref.record)];
        const reply = await this.#data.script(slot, 'inspect', keys, [names, ...some.map((ref) => ref.sid)]);
        const answer = JSON.parse(reply) as {
          now: number;
          ready: boolean;
          sessions: Omit<Inspected, 'now'>[];
        };
        for (const [index, ref] of some.entries()) {
          const session = answer.sessions[index];
          if (!answer.ready && !whileUnready && !session?.fields && !session?.row) await this.#requireReady(ref);
          found.set(ref, { now: answer.now, ...session });
        }
      }),
    );
    await Promise.all(calls);
    return refs.map((ref) => found.get(ref) as Inspected);
  }

  /** Refuses new writes, but for those that give things up, and resolves when the ones under way have ended. */
  async drain(): Promise<void> {
    this.#draining = true;
    const deadline = performance.now() + this.#timeoutMs;
    do {
      await setTimeout(1);
      // An append takes its receipt only when it is sent.
      this.#data.shared.flush();
    } while (this.#receipts.taken > 0 && performance.now() < deadline);
  }

  close(): void {
    this.#closed = true;
    for (const restorer of this.#restorers) restorer.close();
    this.subscriptions.close();
    this.#data.close();
    this.#control.close();
    if (this.#parent) this.#parent.#restorers.delete(this);
    else this.topology.close();
  }

  /** How long Redis may wait for a replica or its disk, without the connection counting as stalled. */
  get #waitMs(): number {
    return Math.ceil((this.#timeoutMs * STALL_SHARE) / 2);
  }

  /** A database with shards behind one address looks like a single server until it refuses keys of several slots. */
  async #findShards(): Promise<void> {
    if (this.topology.sharded) return;
    const keys = this.keys.partitions.map(({ ready }) => ready);
    await this.#data
      .send(this.keys.home.slot, 'other', (redis) => redis.eval('return 0', keys.length, ...keys))
      .catch((error: unknown) => {
        if (!this.topology.sharded) throw error;
      });
  }

  /** A session that Redis lacks is not known to be missing while a restore is due. */
  async #requireReady(ref: Ref): Promise<void> {
    if (this.archiveAccess && !(await this.archiveAccess.rejoin()))
      throw refusalError({ refused: 'NOT_READY_TO_READ' }, ref.id);
  }
}
