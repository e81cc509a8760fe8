import type { Baton } from '../../index.js';
import type { Fleet, Heard } from './fleet.js';
import type { Narrator } from './narrator.js';
import { type Job, type Order, type Setup, STAGES } from './protocol.js';

/** Four things that go wrong, or could, while the hosts work. The lead session goes through them all. */
export class Story {
  /** What happened that must not have. */
  readonly violations: string[] = [];
  readonly #baton: Baton;
  readonly #fleet: Fleet;
  readonly #narrator: Narrator;
  readonly #setup: Setup;
  readonly #lead: string;
  #stage = -1;

  constructor(baton: Baton, fleet: Fleet, narrator: Narrator, setup: Setup, lead: Job) {
    this.#baton = baton;
    this.#fleet = fleet;
    this.#narrator = narrator;
    this.#setup = setup;
    this.#lead = lead.session;
  }

  async play(): Promise<void> {
    await this.#begin();
    await this.#handOff();
    await this.#race();
    await this.#kill();
    await this.#pause();
    this.#narrator.heading('The hosts finish their work');
    await this.#allowNextStage();
    for (const { session } of this.#setup.jobs) await this.#reached(session, STAGES - 1);
  }

  async #begin(): Promise<void> {
    const { hosts } = this.#fleet;
    const others = this.#setup.jobs.map(({ session }) => session).filter((session) => session !== this.#lead);
    this.#narrator.heading('1. A handoff');
    await Promise.all(hosts.map((host) => this.#fleet.order(host, { type: 'join', host, setup: this.#setup })));
    for (const [index, host] of hosts.entries()) {
      const own = [this.#lead, ...others].filter((_, position) => position % hosts.length === index);
      for (const session of own) {
        await this.#baton.create({ id: session });
        await this.#fleet.order(host, { type: 'acquire', session });
      }
      if (own.length > 0) this.#narrator.say(host, `acquires ${own.join(', ')}`);
    }
  }

  async #handOff(): Promise<void> {
    await this.#allowNextStage();
    const from = await this.#reached(this.#lead);
    const to = this.#fleet.hosts.find((host) => host !== from) ?? '';
    const mark = this.#fleet.news.length;
    this.#narrator.say(from, `hands ${this.#lead} off to ${to}`, 'notice');
    await this.#fleet.order(from, { type: 'hand-off', session: this.#lead, to });
    await this.#taken(mark);
  }

  async #race(): Promise<void> {
    const { hosts } = this.#fleet;
    const session = this.#lead;
    await this.#allowNextStage();
    const owner = await this.#reached(session);
    this.#narrator.heading('2. A race, which one host wins');
    await this.#fleet.order(owner, { type: 'release', session });
    const { ownerVersion: version } = await this.#baton.session(session).info();
    this.#narrator.say(
      owner,
      `releases ${session}, and all ${hosts.length} hosts claim version ${version} at once`,
      'notice',
    );
    const mark = this.#fleet.news.length;
    const outcomes = await Promise.all(
      hosts.map(async (host) => {
        const { code } = await this.#fleet.ask(host, { type: 'race', session, version });
        this.#narrator.say(host, code ? `loses the race: ${code}` : 'wins the race', code ? 'plain' : 'good');
        return code;
      }),
    );
    const winners = outcomes.filter((code) => code === undefined).length;
    if (winners !== 1) this.violations.push(`The race had ${winners} winners.`);
    await this.#taken(mark);
  }

  async #kill(): Promise<void> {
    this.#narrator.heading('3. A host is killed, and its session is taken over');
    const victim = await this.#busyOwner();
    const [mark, pid] = [this.#fleet.news.length, this.#fleet.pids[victim]];
    await this.#fleet.kill(victim);
    this.#narrator.say(
      victim,
      `is killed (kill -9 ${pid}). Its lease ends within ${this.#setup.ttlMs / 1000} s`,
      'bad',
    );
    await this.#taken(mark);
    await this.#reached(this.#lead);
  }

  async #pause(): Promise<void> {
    this.#narrator.heading('4. A host is paused, wakes up too late, and is refused');
    const sleeper = await this.#busyOwner();
    const mark = this.#fleet.news.length;
    this.#fleet.signal(sleeper, 'SIGSTOP');
    this.#narrator.say(sleeper, 'is paused (SIGSTOP), as by a frozen VM', 'bad');
    await this.#taken(mark);
    await this.#reached(this.#lead);
    this.#fleet.signal(sleeper, 'SIGCONT');
    const attempts: [Order, string][] = [
      [{ type: 'write-late', session: this.#lead }, `wakes up and writes to ${this.#lead}`],
      [{ type: 'force-write', session: this.#lead }, 'ignores that, and sends the write to Redis under its old lease'],
    ];
    for (const [order, what] of attempts) {
      const { code } = await this.#fleet.ask(sleeper, order);
      this.#narrator.say(sleeper, `${what}: ${code ? `refused, ${code}` : 'ACCEPTED'}`, 'notice');
      if (code !== 'LEASE_LOST') this.violations.push(`A write under a lost lease got ${code ?? 'accepted'}.`);
    }
  }

  async #allowNextStage(): Promise<void> {
    const order: Order = { type: 'allow', stage: ++this.#stage };
    await Promise.all(this.#fleet.hosts.map((host) => this.#fleet.order(host, order)));
  }

  /** Starts the next stage, and resolves the lead's owner when it is in the middle of it. */
  async #busyOwner(): Promise<string> {
    const mark = this.#fleet.news.length;
    await this.#allowNextStage();
    let writes = 0;
    const busy = (news: Heard): boolean =>
      (news.type === 'asked' && news.session === this.#lead && ++writes === 4) ||
      (news.type === 'reached' && news.session === this.#lead && news.stage === this.#stage);
    return (await this.#fleet.next(`work on ${this.#lead}`, busy, mark)).host;
  }

  /** Resolves the host that brought the session to the end of the stage. */
  async #reached(session: string, stage = this.#stage): Promise<string> {
    const matches = (news: Heard): boolean =>
      news.type === 'reached' && news.session === session && news.stage === stage;
    return (await this.#fleet.next(`work on ${session}`, matches, 0)).host;
  }

  #taken(mark: number): Promise<Heard> {
    const matches = (news: Heard): boolean => news.type === 'took' && news.session === this.#lead;
    return this.#fleet.next(`a host to take ${this.#lead}`, matches, mark);
  }
}
