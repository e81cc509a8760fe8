import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import type {
  CanUseTool,
  HookInput,
  HookJSONOutput,
  Options,
  SessionKey,
  SessionStore,
  SessionStoreEntry,
} from '@anthropic-ai/claude-agent-sdk';
import type { Lease } from '../../index.js';
import { fieldsOf } from '../../util/objects.js';
import { Mirror } from '../shared/mirror.js';
import { checkOptions, checkSettingsFiles } from './options.js';
import { QueryWriter } from './query-writer.js';
import { isResumable, Transcripts } from './transcripts.js';

const ENDS_IN_UUID = /[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;
/** The SDK tries an append this often, and then drops it. */
const APPEND_ATTEMPTS = 3;
/** Some calls never reach a transcript, so a tool waits no longer than this for its own. */
const CALL_WAIT_MS = 5_000;
const LOST = 'This host can no longer write to the session.';

/** One query's store and guard. Every project key means the lease's session, so the working folder does not matter. */
class LeasedStore implements SessionStore {
  readonly #lease: Lease;
  readonly #mirror: Mirror<Transcripts>;
  readonly #writer: QueryWriter;
  readonly #abort: AbortController;
  readonly #appends = new EventEmitter().setMaxListeners(0);
  /** The ids of the calls that this query has stored. */
  readonly #calls = new Set<unknown>();
  #failures = 0;

  constructor(lease: Lease, mirror: Mirror<Transcripts>, sessionId: string, abort: AbortController) {
    this.#lease = lease;
    this.#mirror = mirror;
    this.#writer = new QueryWriter(lease, mirror, sessionId);
    this.#abort = abort;
  }

  async append(key: SessionKey, entries: SessionStoreEntry[]): Promise<void> {
    try {
      await this.#writer.append(key, entries);
      if (this.#failures < APPEND_ATTEMPTS) this.#failures = 0;
      for (const block of entries.flatMap(({ message }) => fieldsOf(message).content))
        this.#calls.add(fieldsOf(block).id);
      this.#appends.emit('stored');
    } catch (error) {
      // Going on would leave a hole in the transcript.
      if (++this.#failures >= APPEND_ATTEMPTS) this.#abort.abort(error);
      throw error;
    }
  }

  load({ subpath }: SessionKey): Promise<SessionStoreEntry[] | null> {
    return this.#mirror.read((transcripts) => transcripts.load(subpath));
  }

  listSubkeys(): Promise<string[]> {
    return this.#mirror.read((transcripts) => transcripts.subpaths());
  }

  /** A tool starts only once Redis has stored that under the lease. A hook that throws would not stop it. */
  async guard(input: HookInput): Promise<HookJSONOutput> {
    if (input.hook_event_name !== 'PreToolUse') return {};
    const { tool_use_id: id, tool_name: name, agent_id: agent } = input;
    const start = { type: 'tool_call_start', id, name, sidechain: agent === undefined ? undefined : true };
    try {
      await this.#callStored(id);
      await this.#mirror.write({ lease: this.#lease }, () => ({ events: [start] }));
      if (this.#failures < APPEND_ATTEMPTS) return {};
    } catch (error) {
      this.#abort.abort(error);
    }
    return {
      continue: false,
      stopReason: LOST,
      hookSpecificOutput: { hookEventName: 'PreToolUse', permissionDecision: 'deny', permissionDecisionReason: LOST },
    };
  }

  /** The transcript lags behind the tools. Without this wait, the next host could miss calls that have run. */
  async #callStored(id: string): Promise<void> {
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), CALL_WAIT_MS);
    const signal = AbortSignal.any([late.signal, this.#abort.signal]);
    while (!this.#calls.has(id) && !signal.aborted)
      await once(this.#appends, 'stored', { signal }).catch(() => undefined);
    clearTimeout(timer);
  }
}

/** Permission is asked for after the hook, and may take as long as a person does. */
function recheckingAfter(canUseTool: CanUseTool, lease: Lease): CanUseTool {
  return async (...request) => {
    const decision = await canUseTool(...request);
    return lease.renew().then(
      () => decision,
      () => ({ behavior: 'deny', message: LOST, interrupt: true }),
    );
  };
}

/**
 * The options for one `query` on a lease's session, which they begin or resume, on any host and in any folder. A host
 * that has lost the session can neither write nor start another tool. Read the query to its end before releasing.
 */
export async function leased(lease: Lease, options: Options = {}): Promise<Options> {
  checkOptions(options);
  await checkSettingsFiles(options);
  const mirror = new Mirror(lease.session, () => new Transcripts());
  const [known, resumable] = await mirror.read(
    (transcripts) => [transcripts.sessionId, isResumable(transcripts.load(undefined))] as const,
  );
  lease.signal.throwIfAborted();

  const sessionId = known ?? ENDS_IN_UUID.exec(lease.session.id)?.[0] ?? randomUUID();
  const { abortController = new AbortController(), hooks, canUseTool } = options;
  lease.signal.addEventListener('abort', () => abortController.abort(lease.signal.reason), {
    signal: abortController.signal,
  });
  const store = new LeasedStore(lease, mirror, sessionId, abortController);
  return {
    ...options,
    ...(resumable ? { resume: sessionId } : { sessionId }),
    sessionStore: store,
    sessionStoreFlush: 'eager',
    abortController,
    ...(canUseTool && { canUseTool: recheckingAfter(canUseTool, lease) }),
    hooks: { ...hooks, PreToolUse: [{ hooks: [(input) => store.guard(input)] }, ...(hooks?.PreToolUse ?? [])] },
  };
}
