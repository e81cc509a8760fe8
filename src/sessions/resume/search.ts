import { z } from 'zod';
import { hasCode } from '../../model/errors.js';
import { validate } from '../../model/validate.js';
import { createMatcher, type Hit, type Matcher, type SearchQuery } from '../../transcript/search.js';
import { eachSession, filterShape, type SessionFilter } from '../log/list.js';
import { parsePage, readPages } from '../log/read.js';
import { seqSchema, signalSchema } from '../options.js';
import type { Log, Runtime } from '../runtime.js';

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

async function* scan(
  logs: AsyncIterable<Log> | Log[],
  options: z.output<typeof searchSchema>,
): AsyncGenerator<SearchHit> {
  const { text, regex, caseSensitive, types, limit = Infinity, signal } = options;
  const matcher: Matcher = createMatcher({ text, regex } as SearchQuery, { caseSensitive });
  let left = limit;
  for await (const log of logs) {
    try {
      for await (const page of readPages(log, 0)) {
        const lines = page.lines.filter((line) => matcher.mayMatch(line));
        for (const hit of lines.length > 0 ? matcher.match(parsePage(log, { ...page, lines }, types)) : []) {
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
  runtime: Runtime,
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
