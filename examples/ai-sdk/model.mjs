import { setTimeout as sleep } from 'node:timers/promises';

const usage = { inputTokens: { total: 20 }, outputTokens: { total: 10 } };
const WORD_MS = Number(process.env.WORD_MS ?? 150);

async function* respond({ prompt, abortSignal: signal }) {
  const [{ type, text, output }] = prompt.at(-1).content;
  const order = /refund\D*(\d+)/i.exec(text ?? '')?.[1];
  if (order) {
    yield { type: 'tool-call', toolCallId: 'call_0', toolName: 'refund', input: `{"order":${order}}` };
    yield { type: 'finish', finishReason: { unified: 'tool-calls' }, usage };
    return;
  }
  const answer =
    type === 'tool-result'
      ? (output.value ?? 'Then I will leave the order as it is.')
      : 'This answer comes one word at a time, so that you can reload the page, press Stop, or kill the host before it ends.';
  yield { type: 'text-start', id: 'text' };
  for (const delta of answer.match(/\S+\s*/g)) {
    yield { type: 'text-delta', id: 'text', delta };
    await sleep(WORD_MS, undefined, { signal });
  }
  yield { type: 'text-end', id: 'text' };
  yield { type: 'finish', finishReason: { unified: 'stop' }, usage };
}

/** Stands in for a provider's model, so that no API key is needed. */
export const model = {
  specificationVersion: 'v3',
  provider: 'example',
  modelId: 'scripted',
  supportedUrls: {},
  doStream: async (call) => ({ stream: ReadableStream.from(respond(call)) }),
};
