import type { JSX } from 'preact';
import type { SearchHit } from '../../../src/index.js';
import type { Found } from '../../data/api.js';
import { type Query, sessionHref } from '../../data/router.js';
import { plural } from '../../parts/format.js';
import { Empty } from '../../parts/states.js';

/** How much is kept before a match, so that it shows in a narrow list. */
const LEAD = 40;

function Snippet({ snippet, text }: { snippet: string; text: string }): JSX.Element {
  const at = snippet.search(new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'i'));
  if (at < 0) return <span class="snippet">{snippet}</span>;
  return (
    <span class="snippet">
      {at > LEAD ? `…${snippet.slice(at - LEAD, at)}` : snippet.slice(0, at)}
      <mark>{snippet.slice(at, at + text.length)}</mark>
      {snippet.slice(at + text.length)}
    </span>
  );
}

/** The matches of a search, by session. `query` goes into each link. */
export function Hits({ found, text, query }: { found: Found; text: string; query?: Query }): JSX.Element {
  const { hits, complete } = found;
  if (hits.length === 0) {
    return (
      <Empty title="Nothing found">
        {complete ? `No event contains “${text}”.` : 'The search ran out of time. Narrow it with a filter.'}
      </Empty>
    );
  }
  const bySession = new Map<string, SearchHit[]>();
  for (const hit of hits) bySession.set(hit.session, [...(bySession.get(hit.session) ?? []), hit]);
  return (
    <div class="hits">
      {[...bySession].map(([session, own]) => (
        <section key={session}>
          <h3>
            <a class="mono" href={sessionHref(session)}>
              {session}
            </a>
          </h3>
          {own.map(({ seq, type, snippet }) => (
            <a key={seq} class="hit" data-row href={sessionHref(session, { ...query, seq: String(seq) })}>
              <span class="mono faint">#{seq}</span>
              <span class="mono dim clip">{type}</span>
              <Snippet snippet={snippet} text={text} />
            </a>
          ))}
        </section>
      ))}
      <p class="footnote">
        {complete ? plural(hits.length, 'result') : `The first ${plural(hits.length, 'result')}. There may be more.`}
      </p>
    </div>
  );
}
