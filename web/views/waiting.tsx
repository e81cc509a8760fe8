import type { JSX } from 'preact';
import { useRef } from 'preact/hooks';
import type { SessionInfo, SessionPage, Status } from '../../src/index.js';
import { api } from '../data/api.js';
import { type Loaded, usePolled } from '../data/poll.js';
import { hrefOf, sessionHref } from '../data/router.js';
import { Ago, STATUS_LABELS, titleOf } from '../parts/labels.js';
import { Await, Empty, useTitle } from '../parts/states.js';
import { Actions } from './actions/actions.js';
import { QuestionForms } from './actions/question.js';
import { SessionTable } from './sessions/table.js';

const LISTED = 10;

function Card({ info }: { info: SessionInfo }): JSX.Element {
  return (
    <article class="card asking" data-row tabIndex={-1} aria-label={titleOf(info)}>
      <header>
        <div class="clip">
          <a class="strong" href={sessionHref(info.id)}>
            {titleOf(info)}
          </a>
          <div class="faint clip small">
            <span class="mono">{info.id}</span> · {info.project} · <Ago time={info.updatedAt} />
          </div>
        </div>
        <Actions info={info} />
      </header>
      <QuestionForms session={info.id} questions={info.questions} />
      {info.awaitsBudgetOf !== undefined && (
        <p>
          The budget of <a href={sessionHref(info.awaitsBudgetOf)}>{info.awaitsBudgetOf}</a> is spent. Raise it with{' '}
          <code>baton update</code>.
        </p>
      )}
    </article>
  );
}

/** Sessions that ask nothing, but go no further until somebody looks. */
function Stuck({ status }: { status: Status }): JSX.Element | null {
  const { data } = usePolled(status, (signal) => api.list({ status, limit: LISTED }, signal));
  if (!data?.sessions.length) return null;
  return (
    <section class="card">
      <h2>{STATUS_LABELS[status]}</h2>
      <SessionTable label={STATUS_LABELS[status]} sessions={data.sessions} />
      {data.cursor && (
        <p class="footnote">
          <a href={hrefOf('sessions', { status })}>See all</a>
        </p>
      )}
    </section>
  );
}

/** Oldest first, and new questions last: a card must not move from under a hand that is about to answer it. */
function useArrivalOrder(): (sessions: SessionInfo[]) => SessionInfo[] {
  const places = useRef(new Map<string, number>());
  return (sessions) => {
    const placeOf = ({ id }: SessionInfo): number => places.current.get(id) ?? sessions.length + places.current.size;
    const ordered = sessions.toSorted((a, b) => placeOf(a) - placeOf(b) || a.updatedAt.localeCompare(b.updatedAt));
    places.current = new Map(ordered.map(({ id }, place) => [id, place]));
    return ordered;
  };
}

export function WaitingView({ waiting }: { waiting: Loaded<SessionPage> }): JSX.Element {
  useTitle('Waiting');
  const inOrder = useArrivalOrder();
  return (
    <div class="page narrow">
      <h1>Waiting for a person</h1>
      <Await loaded={waiting} what="the questions">
        {({ sessions, cursor }) => (
          <>
            {sessions.length === 0 && (
              <div class="card">
                <Empty title="No open questions">
                  When an agent calls <code>turn.ask()</code>, its question appears here.
                </Empty>
              </div>
            )}
            {inOrder(sessions).map((info) => (
              <Card key={info.id} info={info} />
            ))}
            {cursor && <a href={hrefOf('sessions', { status: 'awaiting_hitl', cursor })}>Older sessions that wait</a>}
          </>
        )}
      </Await>
      <Stuck status="awaiting_merge" />
      <Stuck status="failed" />
    </div>
  );
}
