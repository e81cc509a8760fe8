import type { JSX } from 'preact';
import { useContext } from 'preact/hooks';
import type { Question } from '../../../src/index.js';
import { api } from '../../data/api.js';
import { mayWrite, Viewer } from '../../data/context.js';
import { useNow } from '../../data/poll.js';
import { Content } from '../../parts/content.js';
import { useSubmit } from '../../parts/dialog.js';
import { duration, moment } from '../../parts/format.js';
import { Problem } from '../../parts/states.js';

function Deadline({ at }: { at: string }): JSX.Element {
  const left = Date.parse(at) - useNow();
  return (
    <span class="dim" title={moment(at)}>
      {left >= 1000 ? `Closes in ${duration(left - (left % 1000))}` : 'Closing'}
    </span>
  );
}

function FreeAnswer({ disabled }: { disabled: boolean }): JSX.Element {
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    (event.target as HTMLTextAreaElement).form?.requestSubmit();
  };
  return (
    <>
      <textarea
        name="answer"
        aria-label="Your answer"
        placeholder="Your answer"
        rows={1}
        required
        disabled={disabled}
        data-key="a"
        onKeyDown={onKeyDown}
      />
      <button type="submit" class="button primary" disabled={disabled}>
        Answer
      </button>
    </>
  );
}

function QuestionForm({ session, question }: { session: string; question: Question }): JSX.Element {
  const { id, prompt, choices, data, deadline } = question;
  const readOnly = !mayWrite(useContext(Viewer).me);
  const { busy, error, submit } = useSubmit(({ answer = '', choice }) =>
    api.answer(session, id, choices?.[Number(choice)] ?? answer),
  );
  return (
    <form class="question" aria-label="Question" aria-busy={busy} onSubmit={submit}>
      <div class="prompt">
        <Content content={prompt} as="plain" />
      </div>
      {data !== undefined && <Content content={data} as="code" />}
      <div class="answers">
        {choices?.map((choice, index) => (
          <button
            key={index}
            type="submit"
            class="button choice"
            name="choice"
            value={index}
            disabled={readOnly}
            data-key={index === 0 ? 'a' : undefined}
          >
            {choice}
          </button>
        )) ?? <FreeAnswer disabled={readOnly} />}
        {readOnly && <span class="dim">Answering needs a write token.</span>}
        {deadline && <Deadline at={deadline} />}
      </div>
      <Problem error={error} />
    </form>
  );
}

/** Each is keyed by its question's id, so that a half-written answer never goes to another question. */
export function QuestionForms({ session, questions }: { session: string; questions: Question[] }): JSX.Element {
  return (
    <>
      {questions.map((question) => (
        <QuestionForm key={question.id} session={session} question={question} />
      ))}
    </>
  );
}
