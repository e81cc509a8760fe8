// One host streams an answer, and another replays it after the first has gone. It needs only Redis: see `baton up`.
import { connect } from 'agent-baton';
import { createResumableStreamContext } from 'agent-baton/resumable-stream';
import { JsonToSseTransformStream, streamText } from 'ai';
import { saying } from './model.mjs';

const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;
const [chatId, streamId] = [`chat-${Date.now()}`, 'answer-1'];
const prompt = 'Where is order 7?';

async function show(host, stream) {
  let sse = '';
  for await (const text of stream) sse += text;
  console.log(`${host}: ${[...sse.matchAll(/"delta":"(.*?)"/g)].map(([, delta]) => delta).join('')}`);
}

const first = await connect({ redis, archive, namespace });
const lease = await (await first.open({ id: chatId })).acquire({ waitMs: 30_000 });
const answer = () =>
  streamText({ model: saying(['It ', 'is ', 'on ', 'its ', 'way.']), prompt, abortSignal: lease.signal })
    .toUIMessageStream()
    .pipeThrough(new JsonToSseTransformStream());
await show('host-a', await createResumableStreamContext(lease, { prompt }).createNewResumableStream(streamId, answer));
await first.close();

const second = await connect({ redis, archive, namespace });
await show('host-b', await createResumableStreamContext(second.session(chatId)).resumeExistingStream(streamId));
await second.close();
