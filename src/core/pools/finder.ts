import { setTimeout as sleep } from 'node:timers/promises';
import { type Due, isLeaseEntry } from '../../store/indexes.js';
import type { Partition } from '../../store/keys.js';
import { Listener, type News, type OfferEntry, type OfferScope, parseNews } from '../../store/offers.js';
import { groupBy } from '../../util/concurrent.js';
import type { Writer } from '../log/log.js';
import { describeFailure } from '../telemetry.js';
import { Backlog, type Choice } from './backlog.js';
import { type Claimant, type ClaimResult, claimFrom, takeOver } from './claim.js';
import { actOnDue } from './due.js';
import { returnPermits } from './permits.js';
import { Poller } from './poller.js';
import { poolRef } from './settings.js';

const LEAVE_MS = 200;
const MOST_MISSES = 8;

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
  readonly #poller: Poller;
  /** In the order in which they came, each with its claims under way and how many sessions each may bring. */
  readonly #claimants = new Map<Claimant, Map<Promise<void>, number>>();
  readonly #stopListening: (() => void)[];
  #missesInARow = 0;
  #refreshing = 0;
  #stopped = false;

  constructor(runtime: Writer, scope: OfferScope) {
    this.#runtime = runtime;
    this.#scope = scope;
    this.#tenants = scope.tenants === 'all' ? undefined : new Set(scope.tenants);
    this.#listener = new Listener(scope);
    this.#poller = new Poller(runtime.store, this.#listener, this.#backlog, {
      hasRoom: () => this.#claimantFor() !== undefined,
      serves: (tenant) => this.#serves(tenant),
      onLook: () => this.wake(),
      onError: this.#warn,
      takeOver: (due) => this.#takeOver(due),
    });
    const { subscriptions, keys } = runtime.store;
    this.#stopListening = keys.partitions.flatMap((partition) =>
      this.#listener
        .channels(partition)
        .map((channel) => subscriptions.listen(channel, (message) => this.#hear(partition, parseNews(message)))),
    );
  }

  /** When the last poll that was answered began, by the monotonic clock. */
  get polledAt(): number {
    return this.#poller.polledAt;
  }

  add(claimant: Claimant): void {
    this.#claimants.set(claimant, new Map());
    this.wake();
  }

  /** Resolves when no claim for it is under way. */
  async remove(claimant: Claimant): Promise<void> {
    const claims = this.#claimants.get(claimant)?.keys() ?? [];
    this.#claimants.delete(claimant);
    await Promise.all(claims);
  }

  /** Claims as much as there is room for. A claimant calls it when it has more room than before. */
  wake(): void {
    if (this.#stopped) return;
    for (let choice = this.#choose(); choice; choice = this.#choose()) this.#claim(choice);
    if (this.#claimantFor()) this.#poller.lookAtUnseen();
    else this.#passOn();
  }

  /** Resolves when the claimant has been given what was already waiting or due, or there was nothing. */
  async refresh(claimant: Claimant): Promise<void> {
    const { store } = this.#runtime;
    this.#refreshing++;
    try {
      await actOnDue(store, store.keys.partitions, await store.indexes.now(), this.#warn);
      for (const tenant of this.#backlog.tenants()) this.#backlog.mayHaveRoom(tenant);
      await this.#poller.lookAtAll();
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
    this.#poller.stop();
    await Promise.all(this.#claims());
    // A listener that is gone is found out anyway, so a Redis that is down is not waited for.
    const left = this.#runtime.store.offers.leave(this.#listener).catch(() => undefined);
    await Promise.race([left, sleep(LEAVE_MS, undefined, { ref: false })]);
  }

  readonly #warn = (error: unknown): void => {
    if (!this.#stopped) this.#runtime.telemetry.logger?.warn(describeFailure(error), 'could not look for offers');
  };

  #claims(): Promise<void>[] {
    return [...this.#claimants.values()].flatMap((claims) => [...claims.keys()]);
  }

  /** The first with room, or the first with room that has this name. */
  #claimantFor(host?: string): Claimant | undefined {
    for (const claimant of this.#claimants.keys()) {
      if ((host ?? claimant.host) === claimant.host && this.#roomOf(claimant) > 0) return claimant;
    }
    return undefined;
  }

  #roomOf(claimant: Claimant): number {
    let room = claimant.room();
    for (const reserved of this.#claimants.get(claimant)?.values() ?? []) room -= reserved;
    return room;
  }

  #serves(tenant: string): boolean {
    return this.#tenants?.has(tenant) ?? true;
  }

  #choose(): Choice | undefined {
    const first = this.#claimantFor();
    if (!first) return undefined;
    const wanted = ({ host }: OfferEntry): boolean => host === undefined || this.#claimantFor(host) !== undefined;
    return this.#backlog.choose(this.#runtime.store.indexes.lastNow, this.#roomOf(first), wanted);
  }

  #claim(choice: Choice): void {
    const { queue } = choice;
    const claimant = this.#claimantFor(queue.first.host) as Claimant;
    const version = this.#backlog.version;
    queue.claiming = true;
    const claim = claimFrom(this.#runtime, this.#scope, this.#backlog, choice, claimant, this.#refreshing > 0);
    this.#reserve(claimant, 1 + choice.more, claim, (result) => {
      queue.claiming = false;
      if (result !== 'granted') this.#backlog.refund(choice);
      if (result === 'limited') this.#backlog.limited(queue, version);
      this.#countMisses(result);
    });
  }

  /** Keeps room for so many sessions until the claim is answered. */
  #reserve<Result>(
    claimant: Claimant,
    room: number,
    claim: Promise<Result>,
    answered?: (result: Result) => void,
  ): void {
    const claims = this.#claimants.get(claimant);
    const reserved = claim.then((result) => {
      claims?.delete(reserved);
      answered?.(result);
      this.wake();
    });
    claims?.set(reserved, room);
  }

  /** Only while nothing waits for this host, so that it passes no tenant whose turn it is. */
  async #takeOver(due: Due[]): Promise<Due[]> {
    const claimant = this.#claimantFor();
    if (!claimant || this.#stopped || this.#scope.pool === undefined || this.#backlog.hasWork) return due;
    const leases = due.filter(({ entry, ref }) => isLeaseEntry(entry) && this.#serves(ref.tenant));
    const expired = leases.slice(0, this.#roomOf(claimant));
    if (expired.length === 0) return due;
    const taking = takeOver(this.#runtime, this.#scope, this.#backlog, expired, claimant).then(
      () => due.filter((each) => !expired.includes(each)),
      // Reaping takes them one by one if it must, and reports what is wrong.
      () => due,
    );
    this.#reserve(claimant, expired.length, taking);
    return taking;
  }

  /** When other hosts have been first that often, a look costs less than finding out queue by queue. */
  #countMisses(result: ClaimResult): void {
    const { topology, keys } = this.#runtime.store;
    this.#missesInARow = result === 'gone' ? this.#missesInARow + 1 : 0;
    if (this.#missesInARow <= (topology.sharded ? keys.partitions.length : MOST_MISSES)) return;
    this.#missesInARow = 0;
    for (const partition of this.#backlog.forget()) this.#poller.markUnseen(partition);
  }

  #hear(partition: Partition, news: News): void {
    if (news.kind === 'time') void this.#poller.times.add(partition, news.at);
    else if (news.kind === 'unknown') this.#poller.markUnseen(partition);
    else if (news.kind === 'permit') {
      if (this.#serves(news.tenant)) this.#leaseEnded(partition, news.tenant).catch(this.#warn);
    } else if (this.#serves(news.offer.tenant)) {
      const queue = this.#backlog.told(partition, news.offer);
      this.#backlog.mayHaveRoom(queue.tenant);
      if (news.othersFree) this.#backlog.toPassOn.add(queue);
    }
    this.wake();
  }

  /** The permit goes back, and if the tenant has work in any partition, some host takes it again. */
  async #leaseEnded(partition: Partition, name: string): Promise<void> {
    const { store } = this.#runtime;
    if (!(await returnPermits(store, poolRef(store, name, this.#scope.pool ?? ''), partition))) return;
    if (this.#backlog.tenant(name).queues.size === 0) await this.#poller.look(store.keys.partitions);
    const tenant = this.#backlog.tenant(name);
    this.#backlog.mayHaveRoom(tenant);
    const [some] = tenant.queues;
    if (some && this.#backlog.hosts > 1) this.#backlog.toPassOn.add(some);
    this.wake();
  }

  #passOn(): void {
    const { toPassOn } = this.#backlog;
    const queues = [...toPassOn].filter(({ claiming }) => !claiming);
    if (queues.length === 0) return;
    for (const queue of queues) toPassOn.delete(queue);
    const groups = [...groupBy(queues, ({ partition }) => partition)];
    const entries = new Map(groups.map(([partition, some]) => [partition, some.map(({ first }) => first.entry)]));
    // It is listed as full there until it looks again.
    this.#runtime.store.offers.passOn(this.#listener, entries).then(() => {
      for (const partition of entries.keys()) this.#poller.markUnseen(partition);
      this.wake();
    }, this.#warn);
  }
}
