import { createResumableStreamContext } from 'agent-baton/resumable-stream';
import { JsonToSseTransformStream, streamText } from 'ai';
import { saying } from '../../examples/resumable-stream/model.mjs';
import { hang, isFirst, work } from './host.mjs';

const streamId = isFirst ? 'first' : 'retry';

await work(async (lease) => {
  process.send({ ran: streamId });
  async function* words() {
    yield 'On its ';
    if (isFirst) await new Promise(() => {});
    yield 'way.';
  }
  const answer = () =>
    streamText({ model: saying(words()), prompt: 'Where is it?' })
      .toUIMessageStream({ messageMetadata: ({ part }) => part.totalUsage && { totalUsage: part.totalUsage } })
      .pipeThrough(new JsonToSseTransformStream());
  const context = createResumableStreamContext(lease, { prompt: isFirst ? 'Where is it?' : undefined });
  let sse = '';
  for await (const text of await context.createNewResumableStream(streamId, answer)) {
    sse += text;
    if (isFirst && sse.includes('On its ')) await hang();
  }
  return sse;
});
