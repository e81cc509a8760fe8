import { type Git, workspaceFailed } from './git.js';
import { savedRefs, type WorkspaceState } from './state.js';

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
  async pushSaved({ key, fence, snapshot }: WorkspaceState): Promise<void> {
    await this.#git.run([...PUSH, '--no-verify', '--', this.#name, `${snapshot}:${savedRefs(key)}${fence}`]);
  }

  async pushBranch(commit: string, branch: string): Promise<void> {
    await this.#git.run([...PUSH, '--', this.#name, `${commit}:refs/heads/${branch}`]);
  }

  /** Removes the refs of the session's leases before `fence`. */
  async removeSaved(key: string, fence: number): Promise<void> {
    const prefix = savedRefs(key);
    const find = async (): Promise<string[]> =>
      [...(await this.list(`${prefix}*`)).keys()].filter((ref) => Number(ref.slice(prefix.length)) < fence);
    const refs = await find();
    if (refs.length === 0) return;
    try {
      await this.#git.run([...PUSH, '--no-verify', '--', this.#name, ...refs.map((ref) => `:${ref}`)]);
    } catch (error) {
      // Another host may have been removing them too.
      if ((await find()).length > 0) throw error;
    }
  }
}
