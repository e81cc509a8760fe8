import { setTimeout as sleep } from 'node:timers/promises';
import type { Partition } from '../../store/keys.js';
import { Listener, type News, type OfferEntry, type OfferScope, parseNews } from '../../store/offers.js';
import { Bell } from '../../util/bell.js';
import { groupBy } from '../../util/concurrent.js';
import type { Writer } from '../log/log.js';
import { describeFailure } from '../telemetry.js';
import { Backlog, type Choice, type Queue } from './backlog.js';
import { type Claimant, claimFrom } from './claim.js';
import { actOnDue, DueTimes } from './due.js';
import { returnPermits } from './permits.js';
import { poolRef } from './settings.js';

const POLL_MS = 500;
/** While nothing waits or is about to, a pool polls as often as this many hosts would, but each of them now and then. */
const IDLE_POLLERS = 4;
const LONGEST_POLL_MS = 3_000;
/** Longer than a poll and its answer take, so that no time comes between two of them unseen. */
const WATCH_MS = 700;
/** How often a pool's hosts, all together, ask again about a tenant at its limit when they have heard nothing. */
const LIMITED_MS = 1_000;
const LEAVE_MS = 200;

/**
 * Finds the offers to a pool and to hosts by name, and claims them for whoever has room. A script tells one host of
 * each new offer. That host claims it, or passes it on if others have room, or else remembers it. A slow poll finds the rest.
 */
export class OfferFinder {
  readonly #runtime: Writer;
  readonly #scope: OfferScope;
  readonly #tenants: Set<string> | undefined;
  readonly #listener: Listener;
  readonly #backlog = new Backlog();
  readonly #times: DueTimes;
  /** In the order in which they came, each with its claims under way. */
  readonly #claimants = new Map<Claimant, Set<Promise<void>>>();
  readonly #stopListening: (() => void)[];
  readonly #bell = new Bell();
  /** The partitions in which this host may not have been told of offers. It looks at them when it runs out of work. */
  readonly #unseen = new Set<Partition>();
  /** Where the next look at a partition goes on, when one did not reach its last queue. */
  readonly #cursors = new Map<Partition, string>();
  /** The queues that this host alone was told of, while others had room. */
  readonly #owed = new Set<Queue>();
  #pollMs = POLL_MS;
  #missesInARow = 0;
  #refreshing = 0;
  #stopped = false;

  constructor(runtime: Writer, scope: OfferScope) {
    this.#runtime = runtime;
    this.#scope = scope;
    this.#tenants = scope.tenants === 'all' ? undefined : new Set(scope.tenants);
    this.#listener = new Listener(scope);
    this.#times = new DueTimes(runtime.store, this.#warn);
    const { doorbell, keys } = runtime.store;
    this.#stopListening = keys.partitions.flatMap((partition) =>
      this.#listener
        .channels(partition)
        .map((channel) => doorbell.listen(channel, (message) => this.#hear(partition, parseNews(message)))),
    );
    queueMicrotask(() => void this.#pollUntilStopped());
  }

  add(claimant: Claimant): void {
    this.#claimants.set(claimant, new Set());
    this.wake();
  }

  /** Resolves when no claim for it is under way. */
  async remove(claimant: Claimant): Promise<void> {
    const claims = this.#claimants.get(claimant) ?? [];
    this.#claimants.delete(claimant);
    await Promise.all(claims);
  }

  /** Claims as much as there is room for. A claimant calls it when it has more room than before. */
  wake(): void {
    if (this.#stopped) return;
    for (let choice = this.#choose(); choice; choice = this.#choose()) this.#claim(choice);
    if (this.#claimantFor()) {
      if (this.#unseen.size > 0) this.#bell.ring();
    } else if (this.#owed.size > 0) this.#passOn();
  }

  /** Resolves when the claimant has been given what was already waiting or due, or there was nothing. */
  async refresh(claimant: Claimant): Promise<void> {
    const { store } = this.#runtime;
    this.#refreshing++;
    try {
      await actOnDue(store, store.keys.partitions, await store.indexes.now(), this.#warn);
      for (const tenant of this.#backlog.tenants()) tenant.limitedUntil = 0;
      await this.#lookAtAll();
      for (let claims = this.#claims(); claims.length > 0 && claimant.room() > 0; claims = this.#claims())
        await Promise.race(claims);
    } finally {
      this.#refreshing--;
    }
  }

  /** Resolves when no claim is under way, and the scripts tell other hosts. */
  async stop(): Promise<void> {
    this.#stopped = true;
    for (const stop of this.#stopListening) stop();
    this.#times.stop();
    this.#bell.ring();
    await Promise.all(this.#claims());
    // A listener that is gone is found out anyway, so a Redis that is down is not waited for.
    const left = this.#runtime.store.offers.leave(this.#listener).catch(() => undefined);
    await Promise.race([left, sleep(LEAVE_MS, undefined, { ref: false })]);
  }

  readonly #warn = (error: unknown): void => {
    if (!this.#stopped) this.#runtime.telemetry.logger?.warn(describeFailure(error), 'could not look for offers');
  };

  #claims(): Promise<void>[] {
    return [...this.#claimants.values()].flatMap((claims) => [...claims]);
  }

  /** The first with room, or the first with room that has this name. */
  #claimantFor(host?: string): Claimant | undefined {
    for (const [claimant, claims] of this.#claimants) {
      if (claimant.room() > claims.size && (host ?? claimant.host) === claimant.host) return claimant;
    }
    return undefined;
  }

  #serves({ tenant }: Pick<OfferEntry, 'tenant'>): boolean {
    return this.#tenants?.has(tenant) ?? true;
  }

  #choose(): Choice | undefined {
    if (!this.#claimantFor()) return undefined;
    const wanted = ({ host }: OfferEntry): boolean => host === undefined || this.#claimantFor(host) !== undefined;
    return this.#backlog.choose(this.#runtime.store.indexes.lastNow, wanted);
  }

  #claim(choice: Choice): void {
    const { queue } = choice;
    const { store } = this.#runtime;
    const claimant = this.#claimantFor(queue.first.host) as Claimant;
    const claims = this.#claimants.get(claimant);
    const version = this.#backlog.version;
    queue.claiming = true;
    const claim = claimFrom(this.#runtime, this.#scope, this.#backlog, choice, claimant, this.#refreshing > 0).then(
      (result) => {
        claims?.delete(claim);
        queue.claiming = false;
        if (result !== 'granted') this.#backlog.refund(queue.tenant);
        if (result === 'limited' && queue.tenant.freedAt <= version)
          queue.tenant.limitedUntil = performance.now() + LIMITED_MS * this.#backlog.hosts;
        if (result === 'limited' || !queue.tenant.queues.has(queue)) this.#owed.delete(queue);
        // When other hosts have been first that often, a look costs less than finding out queue by queue.
        this.#missesInARow = result === 'gone' ? this.#missesInARow + 1 : 0;
        if (this.#missesInARow > (store.topology.clustered ? store.keys.partitions.length : 8)) {
          this.#missesInARow = 0;
          for (const partition of this.#backlog.forget()) this.#unseen.add(partition);
        }
        this.wake();
      },
    );
    claims?.add(claim);
  }

  #hear(partition: Partition, news: News): void {
    if (news.kind === 'time') void this.#times.add(partition, news.at);
    else if (news.kind === 'unknown') this.#unseen.add(partition);
    else if (news.kind === 'permit') {
      if (this.#serves(news)) this.#leaseEnded(partition, news.tenant).catch(this.#warn);
    } else if (this.#serves(news.offer)) {
      const queue = this.#backlog.told(partition, news.offer);
      this.#backlog.mayHaveRoom(queue.tenant);
      if (news.othersFree) this.#owed.add(queue);
    }
    this.wake();
  }

  /** The permit goes back, and if the tenant has work in any partition, some host takes it again. */
  async #leaseEnded(partition: Partition, name: string): Promise<void> {
    const { store } = this.#runtime;
    if (!(await returnPermits(store, poolRef(store, name, this.#scope.pool ?? ''), partition))) return;
    if (this.#backlog.tenant(name).queues.size === 0) await this.#look(store.keys.partitions);
    const tenant = this.#backlog.tenant(name);
    this.#backlog.mayHaveRoom(tenant);
    const [some] = tenant.queues;
    if (some && this.#backlog.hosts > 1) this.#owed.add(some);
    this.wake();
  }

  #passOn(): void {
    const queues = [...this.#owed].filter(({ claiming }) => !claiming);
    if (queues.length === 0) return;
    for (const queue of queues) this.#owed.delete(queue);
    const entries = new Map<Partition, string[]>();
    for (const [partition, some] of groupBy(queues, (queue) => queue.partition)) {
      entries.set(
        partition,
        some.map(({ first }) => first.entry),
      );
    }
    // It is listed as full there until it looks again.
    this.#runtime.store.offers.passOn(this.#listener, entries).then(() => {
      for (const partition of entries.keys()) this.#unseen.add(partition);
      this.wake();
    }, this.#warn);
  }

  async #pollUntilStopped(): Promise<void> {
    const { store } = this.#runtime;
    await this.#lookAtAll().catch(this.#warn);
    for (let pollAt = performance.now() + POLL_MS; !this.#stopped; ) {
      await this.#bell.wait(pollAt - performance.now());
      if (this.#stopped) return;
      if (performance.now() < pollAt - 1) {
        if (this.#unseen.size > 0) await this.#look([...this.#unseen]).catch(this.#warn);
        continue;
      }
      store.probeReplicas();
      this.#backlog.prune();
      // The random part keeps hosts that began together from polling together.
      const idleMs =
        Math.min(LONGEST_POLL_MS, (POLL_MS * this.#backlog.hosts) / IDLE_POLLERS) * (1 - Math.random() / 3);
      this.#pollMs = Math.max(POLL_MS, idleMs);
      await this.#look(store.keys.partitions).catch(this.#warn);
      pollAt = performance.now() + this.#pollMs;
    }
  }

  /** Sees every queue, however many there are. */
  async #lookAtAll(): Promise<void> {
    const cursors = new Map<Partition, string>();
    for (let some = this.#runtime.store.keys.partitions; some.length > 0 && !this.#stopped; some = [...cursors.keys()])
      await this.#look(some, cursors);
  }

  /** Sees the next few queues of each partition, so that no script is long. */
  async #look(partitions: Partition[], cursors: Map<Partition, string> = this.#cursors): Promise<void> {
    const { store } = this.#runtime;
    const free = this.#claimantFor() !== undefined;
    const version = this.#backlog.version;
    const after = new Map(partitions.map((partition) => [partition, cursors.get(partition) ?? '']));
    for (const partition of partitions) this.#unseen[free ? 'delete' : 'add'](partition);
    const terms = { free, watchMs: WATCH_MS, nearMs: LONGEST_POLL_MS + WATCH_MS };
    const { now, hosts, near, found } = await store.offers.look(this.#listener, after, terms);
    if (near || found.some(({ offers }) => offers.length > 0)) this.#pollMs = POLL_MS;
    store.indexes.setClock(now);
    this.#backlog.hosts = hosts;
    for (const { partition, offers, more, dueAt, settings } of found) {
      const [from = '', through] = [after.get(partition), more && offers.at(-1)?.queue];
      if (through) cursors.set(partition, through);
      else cursors.delete(partition);
      const covered = (queue: string): boolean =>
        compareBytes(queue, from) > 0 && !(through && compareBytes(queue, through) > 0);
      this.#backlog.found(
        partition,
        offers.filter((offer) => this.#serves(offer)),
        covered,
        version,
      );
      for (const [tenant, copy] of settings) if (this.#serves({ tenant })) this.#backlog.tenant(tenant).settings = copy;
      if (dueAt !== undefined) void this.#times.add(partition, dueAt, now + WATCH_MS);
    }
    this.wake();
  }
}

/** As Redis orders text. */
const compareBytes = (a: string, b: string): number => Buffer.compare(Buffer.from(a), Buffer.from(b));
