import { BatonError, messageOf } from '../util/errors.js';
import { cached, condaPackage, DEBIAN_REDIS, install, onPath, type Package } from './cache.js';
import { run } from './guarded.js';

export interface RedisProgram {
  path: string;
  /** Such as `7.0.15`. */
  version: string;
  /** What it is and where it came from, for people. */
  source: string;
}

/** Looks for a server of a suitable version, and remembers why each candidate would not do. */
export class RedisSearch {
  readonly #problems: string[] = [];

  constructor(
    private readonly log?: (message: string) => void,
    private readonly suits: (version: string) => boolean = (version) => Number.parseInt(version, 10) >= 7,
  ) {}

  async onPath(names: string[] = ['redis-server', 'valkey-server']): Promise<RedisProgram | undefined> {
    for (const name of names) {
      const path = onPath(name);
      const program = path && (await this.attempt(() => this.#identify(path, name, 'on PATH')));
      if (program) return program;
    }
    return undefined;
  }

  async privateCopy(
    packages: Package[] = [condaPackage('redis', 'redis-server', 'redis-server>=7'), DEBIAN_REDIS],
  ): Promise<RedisProgram | undefined> {
    const present = packages.filter(cached);
    for (const candidate of [...present, ...packages.filter((other) => !present.includes(other))]) {
      const program = await this.attempt(async () =>
        this.#identify(await install(candidate, this.log), candidate.program, `from ${candidate.origin}`),
      );
      if (program) return program;
    }
    return undefined;
  }

  async attempt<Result>(step: () => Promise<Result>): Promise<Result | undefined> {
    try {
      return await step();
    } catch (error) {
      this.#problems.push(messageOf(error));
      return undefined;
    }
  }

  failure(): BatonError {
    const lines = [
      'Found no Redis 7.0 or later.',
      ...this.#problems.map((problem) => `  - ${problem}`),
      'Set BATON_REDIS_URL to one that is running, or get one with:',
      `  ${installCommand()}`,
    ];
    return new BatonError('UNAVAILABLE', lines.join('\n'), { reason: 'no_redis' });
  }

  async #identify(path: string, name: string, where: string): Promise<RedisProgram> {
    const version = /\bv=(\d+\.\d+\.\d+)/.exec(await run(path, ['--version'], 10_000))?.[1];
    if (!version || !this.suits(version)) throw new Error(`${path} is version ${version ?? 'unknown'}`);
    return { path, version, source: `${name} ${version} ${where}` };
  }
}

const INSTALL_COMMANDS: Record<string, string> = {
  brew: 'brew install redis',
  'apt-get': 'sudo apt-get install redis-server',
  dnf: 'sudo dnf install valkey',
  pacman: 'sudo pacman -S valkey',
  apk: 'sudo apk add redis',
  zypper: 'sudo zypper install valkey',
};

function installCommand(): string {
  if (process.platform === 'darwin') return 'brew install redis';
  const native = Object.entries(INSTALL_COMMANDS).find(([manager]) => onPath(manager));
  return native?.[1] ?? 'docker run -d -p 127.0.0.1:6379:6379 redis:8';
}
