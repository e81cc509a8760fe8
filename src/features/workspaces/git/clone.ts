import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, realpath, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve, sep } from 'node:path';
import { z } from 'zod';
import { BatonError, messageOf } from '../../../util/errors.js';
import { Serial } from '../../../util/serial.js';
import { invalid } from '../../../util/validate.js';
import { Git, workspaceFailed } from './git.js';
import { Lfs } from './lfs.js';
import { Remote } from './remote.js';
import type { Checkout } from './snapshot.js';
import { fenceSchema, keySchema, type Owner, ownerSchema, refSchema } from './state.js';

/** One lease's worktree on this disk. It is noted in a file before git makes anything, and that file goes last. */
export interface Claim {
  key: string;
  fence: number;
  branch: string;
  owner?: Owner;
}

const claimSchema = z.object({
  key: keySchema,
  fence: fenceSchema,
  branch: refSchema.startsWith('baton/'),
  owner: ownerSchema.optional(),
});

const DEFAULT_IDENTITY = { 'user.name': 'Baton', 'user.email': 'baton@localhost' };
const REMOVE = { recursive: true, force: true, maxRetries: 3 };

const nameOf = ({ key, fence }: Claim): string => `${key}-${fence}`;

/** `path` without symbolic links, though its end need not exist yet. */
async function realLocation(path: string): Promise<string> {
  return existsSync(path) ? realpath(path) : join(await realLocation(dirname(path)), basename(path));
}

/** Turns a failure of the file system into a workspace's. */
export async function onDisk<Result>(operation: string, action: () => Promise<Result>): Promise<Result> {
  try {
    return await action();
  } catch (error) {
    if (error instanceof BatonError) throw error;
    throw workspaceFailed(operation, `Cannot ${operation} the workspace: ${messageOf(error)}`, error);
  }
}

/** This host's clone, and the worktrees that Baton has added to it. */
export class Clone {
  readonly git: Git;
  readonly lfs: Lfs;
  readonly #gitFolder: string;
  readonly #folder: string;
  readonly #remote: string;
  // Git does not guard its list of worktrees against two writers.
  readonly #serial = new Serial();

  private constructor(git: Git, lfs: Lfs, gitFolder: string, folder: string, remote: string) {
    this.git = git;
    this.lfs = lfs;
    this.#gitFolder = gitFolder;
    this.#folder = folder;
    this.#remote = remote;
  }

  static async find(options: {
    repository: string;
    folder?: string;
    remote: string;
    timeoutMs: number;
  }): Promise<Clone> {
    const root = await realLocation(resolve(options.repository));
    const noRepository = invalid('repository', `${root} is not the top folder of a git repository. Clone one there.`);
    if (!existsSync(join(root, '.git')) && !existsSync(join(root, 'HEAD'))) throw noRepository;
    const git = new Git({ cwd: root, timeoutMs: options.timeoutMs }).in(root);
    const gitFolder = await git.run(['rev-parse', '--git-common-dir']).catch((error) => {
      throw /not a git repository/.test(messageOf(error)) ? noRepository : error;
    });

    const folder = await realLocation(resolve(options.folder ?? `${root}.worktrees`));
    if (`${folder}${sep}`.startsWith(`${root}${sep}`)) throw invalid('folder', `must lie outside ${root}`);

    const lfs = await Lfs.of(git, resolve(root, gitFolder), options.remote);
    const config = [...lfs.config];
    for (const [name, value] of Object.entries(DEFAULT_IDENTITY)) {
      if (!(await git.ask(['config', '--get', name]))) config.push(`${name}=${value}`);
    }
    return new Clone(git.with({ config }), lfs, resolve(root, gitFolder), folder, options.remote);
  }

  remote(signal?: AbortSignal): Remote {
    return new Remote(this.git.with({ signal }), this.#remote);
  }

  pathOf(claim: Claim): string {
    return join(this.#folder, nameOf(claim));
  }

  checkout(claim: Claim, signal?: AbortSignal): Checkout {
    const git = this.git.in(this.pathOf(claim)).with({ signal });
    return { git, gitFolder: join(this.#gitFolder, 'worktrees', nameOf(claim)) };
  }

  /** The prefix of the local refs that keep the claim's commits from git's garbage collector. */
  heldRefs(claim: Claim): string {
    return `refs/baton-held/${nameOf(claim)}/`;
  }

  async claims(): Promise<Claim[]> {
    const folder = join(this.#gitFolder, 'baton');
    const claims: Claim[] = [];
    for (const name of existsSync(folder) ? await readdir(folder) : []) {
      if (!name.endsWith('.json')) continue;
      // A file that has just gone, or that Baton did not write, claims nothing.
      const note = await readFile(join(folder, name), 'utf8')
        .then(JSON.parse)
        .catch(() => undefined);
      const claim = claimSchema.safeParse(note).data;
      if (claim) claims.push(claim);
    }
    return claims;
  }

  async claim(claim: Claim): Promise<void> {
    const file = this.#claimFile(claim);
    await mkdir(dirname(file), { recursive: true });
    await writeFile(`${file}.new`, JSON.stringify(claim));
    await rename(`${file}.new`, file);
  }

  /** Adds an empty worktree on the claim's branch. It never moves a branch that exists. */
  add(claim: Claim, head: string): Promise<void> {
    return this.#serial.run(async () => {
      const branch = `refs/heads/${claim.branch}`;
      await this.git.run(['worktree', 'add', '--quiet', '--detach', '--no-checkout', this.pathOf(claim), head]);
      await this.git.run(['update-ref', branch, head, '']);
      await this.checkout(claim).git.run(['symbolic-ref', 'HEAD', branch]);
    });
  }

  /** Removes whatever there is of a claim. A branch that another worktree is on stays. */
  async remove(claim: Claim): Promise<void> {
    await rm(this.pathOf(claim), REMOVE);
    await this.#serial.run(async () => {
      // `git worktree remove` refuses one that is half made. Without `gitdir`, other processes pass over the rest.
      const { gitFolder } = this.checkout(claim);
      await rm(join(gitFolder, 'gitdir'), REMOVE);
      await rm(gitFolder, REMOVE);
      const format = '--format=%(if)%(worktreepath)%(then)%(else)delete %(refname)%(end)';
      const listing = await this.git.run(['for-each-ref', format, `refs/heads/${claim.branch}`, this.heldRefs(claim)]);
      const deletions = listing.split('\n').filter(Boolean);
      if (deletions.length > 0) await this.git.run(['update-ref', '--stdin'], `${deletions.join('\n')}\n`);
    });
    await rm(this.#claimFile(claim), REMOVE);
  }

  #claimFile(claim: Claim): string {
    return join(this.#gitFolder, 'baton', `${nameOf(claim)}.json`);
  }
}
