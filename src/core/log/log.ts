import type { Archive } from '../../archive/archive.js';
import type { BatchRules } from '../../model/batch.js';
import type { Ref } from '../../store/keys.js';
import type { Store } from '../../store/store.js';
import type { Telemetry } from '../telemetry.js';
/** What reading a log takes. */
export interface Reader {
  readonly store: Store;
  readonly archive: Archive;
  /** Aborts when the connection begins to close, which ends every wait. */
  readonly closing: AbortSignal;
}

/** What writing to a log takes. */
export interface Writer extends Reader {
  readonly host: string;
  readonly rules: BatchRules;
  readonly telemetry: Telemetry;
}

/** One log, and as much of the connection as a function uses. Every feature is a function of one of these. */
export interface Log<Uses extends Reader = Reader> {
  readonly runtime: Uses;
  readonly ref: Ref;
}

/** Another session of the same tenant. */
export function sibling<Uses extends Reader>({ runtime, ref }: Log<Uses>, id: string): Log<Uses> {
  return { runtime, ref: runtime.store.keys.session(ref.tenant, id) };
}
