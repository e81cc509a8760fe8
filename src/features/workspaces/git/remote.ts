import { type Git, workspaceFailed } from './git.js';
import { type Owner, ownerSchema, savedRefs, type WorkspaceState } from './state.js';

const PUSH = ['push', '--quiet', '--no-follow-tags', '--recurse-submodules=no'];
// Nothing shared is written, neither FETCH_HEAD nor a tracking branch, so fetches do not contend.
const FETCH = ['fetch', '--quiet', '--no-tags', '--no-write-fetch-head', '--refmap=', '--recurse-submodules=no'];

/** The remote that all hosts share. No push to it is ever forced. */
export class Remote {
  readonly #git: Git;
  readonly #name: string;

  constructor(git: Git, name: string) {
    this.#git = git;
    this.#name = name;
  }

  /** The full names of the refs that match, with their commits. */
  async list(...patterns: string[]): Promise<Map<string, string>> {
    const listing = await this.#git.run(['ls-remote', '--', this.#name, ...patterns]);
    return new Map([...listing.matchAll(/^(\w+)\t(.+)$/gm)].map(([, commit = '', ref = '']) => [ref, commit]));
  }

  /** The remote's default branch, or where it names none, the branch that the clone is on. */
  async defaultBranch(): Promise<string> {
    const listing = await this.#git.run(['ls-remote', '--symref', '--', this.#name, 'HEAD']);
    const named = /^ref: refs\/heads\/(.+)\tHEAD$/m.exec(listing)?.[1];
    return named ?? (await this.#git.ask(['symbolic-ref', '--quiet', '--short', 'HEAD'])) ?? 'main';
  }

  /** Fetches the first of `refs` that exists into the local ref `into`, and gives its commit. */
  async fetch(refs: string[], into: string): Promise<string | undefined> {
    const present = await this.list(...refs);
    const ref = refs.find((each) => present.has(each));
    if (ref === undefined) return undefined;
    await this.#git.run([...FETCH, '--', this.#name, `+${ref}:${into}`]);
    return this.#git.resolve(into);
  }

  /** Fetches all the session's refs, since a later lease may have pruned the state's own after building on it. */
  async fetchSaved({ key, snapshot, branch }: WorkspaceState, under: string): Promise<void> {
    await this.#git.run([...FETCH, '--', this.#name, `+${savedRefs(key)}*:${under}${key}/*`]);
    if (await this.#git.resolve(snapshot)) return;
    const problem = `The saved work of ${branch} (${snapshot}) is not on the remote ${this.#name}.`;
    throw workspaceFailed('git fetch', `${problem} Check that all hosts share one remote.`);
  }

  /** Snapshots are not the user's commits, so the user's pre-push hook has no say. */
  async pushSaved({ key, fence, snapshot }: WorkspaceState, owner?: Owner): Promise<void> {
    const refspecs = [`${snapshot}:${savedRefs(key)}${fence}`];
    if (owner) refspecs.push(`${await this.#commitOf(owner)}:${savedRefs(key)}owner`);
    const push = (): Promise<string> => this.#git.run([...PUSH, '--no-verify', '--', this.#name, ...refspecs]);
    // A fenced host may be creating the `owner` ref at the same moment.
    await (owner ? push().catch(push) : push());
  }

  async owners(): Promise<Owner[]> {
    const commits = [...(await this.list(`${savedRefs('*')}owner`)).values()].map((commit) => `${commit}\n`).join('');
    if (commits === '') return [];
    await this.#git.run([...FETCH, '--stdin', '--', this.#name], commits);
    const subjects = await this.#git.run(
      ['rev-list', '--no-walk', '--no-commit-header', '--format=%s', '--stdin'],
      commits,
    );
    return subjects.split('\n').flatMap((subject) => {
      try {
        return [ownerSchema.parse(JSON.parse(subject))];
      } catch {
        return [];
      }
    });
  }

  async pushBranch(commit: string, branch: string): Promise<void> {
    await this.#git.run([...PUSH, '--', this.#name, `${commit}:refs/heads/${branch}`]);
  }

  /** Removes the refs of the session's leases before `fence`, and with the last of them, its `owner`. */
  async removeSaved(key: string, fence: number): Promise<void> {
    const prefix = savedRefs(key);
    const find = async (): Promise<string[]> => {
      const all = [...(await this.list(`${prefix}*`)).keys()];
      const fenceOf = (ref: string): number => Number(ref.slice(prefix.length));
      return all.some((ref) => fenceOf(ref) >= fence) ? all.filter((ref) => fenceOf(ref) < fence) : all;
    };
    const refs = await find();
    if (refs.length === 0) return;
    try {
      await this.#git.run([...PUSH, '--no-verify', '--', this.#name, ...refs.map((ref) => `:${ref}`)]);
    } catch (error) {
      // Another host may have been removing them too.
      if ((await find()).length > 0) throw error;
    }
  }

  /** An empty commit with the owner as its message, the same from every host, so that a sweep fetches no files. */
  async #commitOf(owner: Owner): Promise<string> {
    const tree = await this.#git.run(['mktree'], '');
    const signature = 'Baton <baton@localhost> 0 +0000';
    const commit = `tree ${tree}\nauthor ${signature}\ncommitter ${signature}\n\n${JSON.stringify(owner)}\n`;
    return this.#git.run(['hash-object', '-t', 'commit', '-w', '--stdin'], commit);
  }
}
