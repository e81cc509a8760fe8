import type { JSX } from 'preact';
import { api } from '../../data/api.js';
import { usePolled } from '../../data/poll.js';
import { hrefOf, type Query, setQuery } from '../../data/router.js';
import { plural } from '../../parts/format.js';
import { Segmented, Select, STATUS_LABELS } from '../../parts/labels.js';
import { Await, Empty, useTitle } from '../../parts/states.js';
import { TextFilter } from '../../parts/text-filter.js';
import { Hits } from './hits.js';
import { SessionTable } from './table.js';

const PAGE = 100;
const HOUR_MS = 3_600_000;
const PERIODS: [string | undefined, string][] = [
  [undefined, 'Any time'],
  ['1', 'Past hour'],
  ['24', 'Past day'],
  ['168', 'Past week'],
];

function filterOf({ status, project, model, hours }: Query): Query {
  const since = new Date(Date.now() - Number(hours) * HOUR_MS);
  return { status, project, model, since: Number.isNaN(since.getTime()) ? undefined : since.toISOString() };
}

function List({ query }: { query: Query }): JSX.Element {
  const { q, cursor } = query;
  const page = usePolled(JSON.stringify(query), (signal) =>
    api.list({ ...filterOf(query), titleContains: q, cursor, limit: PAGE }, signal),
  );
  const filtered = [q, cursor, ...Object.values(filterOf(query))].some(Boolean);
  const none = filtered ? (
    <Empty title="No session matches">
      {q && (
        <>
          <a href={hrefOf('sessions', { ...query, in: 'content' })}>Search the content</a> ·{' '}
        </>
      )}
      <a href={hrefOf('sessions')}>Clear the filters</a>
    </Empty>
  ) : (
    <Empty title="No sessions yet">
      Make one with <code>baton.create()</code>, or bring in a transcript with <code>baton import FILE</code>.
    </Empty>
  );
  return (
    <Await loaded={page} what="the sessions">
      {({ sessions, cursor: older }) =>
        sessions.length === 0 && !older ? (
          none
        ) : (
          <>
            <SessionTable label="Sessions" sessions={sessions} />
            <p class="footnote">
              <span>{plural(sessions.length, 'session')}, newest first</span>
              {cursor && <a href={hrefOf('sessions', { ...query, cursor: undefined })}>Newest</a>}
              {older && <a href={hrefOf('sessions', { ...query, cursor: older })}>Older</a>}
            </p>
          </>
        )
      }
    </Await>
  );
}

/** A search reads whole logs, so it is not repeated as the list is. */
function Search({ query, text }: { query: Query; text: string }): JSX.Element {
  const found = usePolled(
    JSON.stringify(query),
    (signal) => api.search({ ...filterOf(query), text, limit: PAGE }, signal),
    { once: true },
  );
  return (
    <Await loaded={found} what="the results">
      {(data) => <Hits found={data} text={text} />}
    </Await>
  );
}

export function SessionsView({ query }: { query: Query }): JSX.Element {
  useTitle('Sessions');
  const set = (name: string) => (value: string | undefined) => setQuery({ [name]: value, cursor: undefined });
  const inContent = query.in === 'content';
  return (
    <div class="page">
      <h1>Sessions</h1>
      <search class="filters">
        <TextFilter name="q" label={inContent ? 'Search content' : 'Search titles'} search />
        <Segmented
          label="Where to search"
          value={query.in}
          options={[
            [undefined, 'Titles'],
            ['content', 'Content'],
          ]}
          onChange={set('in')}
        />
        <Select
          label="Status"
          value={query.status}
          options={[[undefined, 'Any status'], ...Object.entries(STATUS_LABELS)]}
          onChange={set('status')}
        />
        <Select label="Created" value={query.hours} options={PERIODS} onChange={set('hours')} />
        <TextFilter name="project" label="Project" />
        <TextFilter name="model" label="Model" />
      </search>
      <div class="card">{inContent && query.q ? <Search query={query} text={query.q} /> : <List query={query} />}</div>
    </div>
  );
}
