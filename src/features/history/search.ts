import { z } from 'zod';
import { readPages } from '../../core/log/cursor.js';
import { eachSession, filterShape, type SessionFilter } from '../../core/log/list.js';
import type { Log, Reader } from '../../core/log/log.js';
import { parsePage } from '../../core/log/pages.js';
import { seqSchema, signalSchema } from '../../core/options.js';
import type { SessionRecord } from '../../model/events.js';
import { createMatcher, type Hit, type Matcher, type SearchQuery } from '../../transcript/search.js';
import { hasCode } from '../../util/errors.js';
import { validate } from '../../util/validate.js';

/** What to look for: `text` as it is typed, or a `regex`. */
export type SearchOptions = SearchQuery & {
  caseSensitive?: boolean;
  /** Only events of these types. */
  types?: string[];
  limit?: number;
  /** Ends the search, without an error. */
  signal?: AbortSignal;
};

/** A record that matches, and the session that it is in. */
export interface SearchHit extends Hit {
  session: string;
}

const CHARACTERS_AT_ONCE = 512 * 1024;
/** Own events that name hosts and ids or repeat others, and hold nobody's words. They are searched only by type. */
const BOOKKEEPING = /^baton\.(?!(?:asked|answered|annotated|finished)$)/;

const searchSchema = z.strictObject({
  text: z.string().optional(),
  regex: z.string().optional(),
  caseSensitive: z.boolean().optional(),
  types: z.array(z.string()).optional(),
  limit: seqSchema.optional(),
  signal: signalSchema,
});

/** The records that may match, from enough of the log at a time to make a call of the matcher worth its cost. */
async function* candidates(log: Log, matcher: Matcher, types: string[] | undefined): AsyncGenerator<SessionRecord[]> {
  let records: SessionRecord[] = [];
  let characters = 0;
  for await (const page of readPages(log, 0)) {
    const lines = page.lines.filter((line) => matcher.mayMatch(line));
    for (const record of parsePage(log, { ...page, lines }, types)) records.push(record);
    for (const line of page.lines) characters += line.length;
    if (characters < CHARACTERS_AT_ONCE) continue;
    yield records;
    [records, characters] = [[], 0];
  }
  yield records;
}

async function* scan(
  logs: AsyncIterable<Log> | Log[],
  options: z.output<typeof searchSchema>,
): AsyncGenerator<SearchHit> {
  const { text, regex, caseSensitive, types, limit = Infinity, signal } = options;
  const matcher: Matcher = createMatcher({ text, regex } as SearchQuery, { caseSensitive });
  let left = limit;
  for await (const log of logs) {
    try {
      for await (const records of candidates(log, matcher, types)) {
        for (const hit of records.length > 0 ? matcher.match(records) : []) {
          if (left === 0 || signal?.aborted) return;
          if (!types && BOOKKEEPING.test(hit.type)) continue;
          left--;
          yield { session: log.ref.id, ...hit };
        }
        if (left === 0 || signal?.aborted) return;
      }
    } catch (error) {
      // One of many may be deleted after it was listed.
      if (Array.isArray(logs) || !hasCode(error, 'NOT_FOUND')) throw error;
    }
  }
}

export async function* searchSession(log: Log, options: SearchOptions | string): AsyncGenerator<SearchHit> {
  yield* scan([log], validate(searchSchema, typeof options === 'string' ? { text: options } : options, 'options'));
}

export async function* searchTenant(
  runtime: Reader,
  tenant: string,
  options: (SearchOptions & SessionFilter) | string,
): AsyncGenerator<SearchHit> {
  const checked = validate(
    searchSchema.extend(filterShape),
    typeof options === 'string' ? { text: options } : options,
    'options',
  );
  const filter = Object.fromEntries(Object.entries(checked).filter(([field]) => field in filterShape));
  async function* logs(): AsyncGenerator<Log> {
    for await (const { id } of eachSession(runtime, tenant, filter))
      yield { runtime, ref: runtime.store.keys.session(tenant, id) };
  }
  yield* scan(logs(), checked);
}
