import { useChat } from '@ai-sdk/react';
import { lastAssistantMessageIsCompleteWithApprovalResponses } from 'ai';
import { createRoot } from 'react-dom/client';

function Refund({ part: { state, input, approval }, respond }) {
  if (state !== 'approval-requested') return <p>{`Refund of order ${input?.order ?? '…'}: ${state}`}</p>;
  return (
    <p>
      {`Refund order ${input.order}? `}
      <button type="button" onClick={() => respond({ id: approval.id, approved: true })}>
        Approve
      </button>{' '}
      <button type="button" onClick={() => respond({ id: approval.id, approved: false })}>
        Deny
      </button>
    </p>
  );
}

function Chat({ id, history }) {
  const chat = useChat({
    id,
    messages: history,
    resume: true,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    onError: (error) => error.message.startsWith('RESUME') && chat.resumeStream(),
  });
  const isBusy = chat.status === 'submitted' || chat.status === 'streaming';

  // `chat.stop()` only hangs up, as a reload does. This stops the turn, which then ends the stream.
  const stop = () =>
    fetch(`/api/chat/${encodeURIComponent(id)}/stop`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ messageId: chat.messages.at(-1).id }),
    });

  return (
    <>
      {chat.messages.map(({ id, role, parts }) => (
        <article key={id} className={role} aria-label={role}>
          {[...parts.entries()].map(([at, part]) => {
            if (part.type === 'text') return <p key={at}>{part.text}</p>;
            return (
              part.type === 'tool-refund' && <Refund key={at} part={part} respond={chat.addToolApprovalResponse} />
            );
          })}
        </article>
      ))}
      {chat.error && <p role="alert">{chat.error.message}</p>}
      <form action={(form) => void chat.sendMessage({ text: form.get('text') })}>
        <input name="text" aria-label="Message" placeholder="Say hello, or: Refund order 7." required />
        <button type="submit" disabled={isBusy}>
          Send
        </button>
        <button type="button" disabled={!isBusy} onClick={stop}>
          Stop
        </button>
      </form>
    </>
  );
}

const id = new URLSearchParams(location.search).get('chat') ?? 'first';
const history = await (await fetch(`/api/chat/${encodeURIComponent(id)}/messages`)).json();
createRoot(document.getElementById('chat')).render(<Chat id={id} history={history} />);
