// A chat's client drops its connection to one host and resumes on another. It needs only Redis: see `baton up`.
import { connect } from 'agent-baton';
import { createResumableStreamContext } from 'agent-baton/resumable-stream';
import { generateId, JsonToSseTransformStream, streamText, UI_MESSAGE_STREAM_HEADERS } from 'ai';
import { saying } from './model.mjs';

const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;
const [hostA, hostB] = await Promise.all(
  ['host-a', 'host-b'].map((host) => connect({ redis, archive, namespace, host })),
);

/** POST /api/chat */
async function post(baton, chatId, prompt) {
  const lease = await (await baton.open({ id: chatId })).acquire({ waitMs: 30_000 });
  const waitUntil = (stored) => stored.then(() => lease.release()).catch(console.error);
  const answer = () =>
    streamText({ model: saying(['It', ' is', ' on', ' its', ' way.']), prompt, abortSignal: lease.signal })
      .toUIMessageStream()
      .pipeThrough(new JsonToSseTransformStream());
  try {
    const streamId = generateId();
    await lease.set('stream', streamId);
    const streams = createResumableStreamContext(lease, { prompt, waitUntil });
    return respond(await streams.createNewResumableStream(streamId, answer));
  } catch (error) {
    await lease.release();
    throw error;
  }
}

/** GET /api/chat/:id/stream */
async function get(baton, chatId) {
  const session = baton.session(chatId);
  const streamId = await session.get('stream');
  return respond(streamId && (await createResumableStreamContext(session).resumeExistingStream(streamId)));
}

function respond(stream) {
  if (!stream) return new Response(null, { status: 204 });
  return new Response(stream.pipeThrough(new TextEncoderStream()), { headers: UI_MESSAGE_STREAM_HEADERS });
}

/** The client, which hangs up after `limit` words. */
async function show(label, response, limit = Infinity) {
  let words = [];
  let sse = '';
  for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
    sse += text;
    words = [...sse.matchAll(/"delta":"(.*?)"/g)].map(([, delta]) => delta);
    if (words.length >= limit) break;
  }
  console.log(`${label}: ${words.slice(0, limit).join('')}`);
}

const chatId = `chat-${Date.now()}`;
await show('host-a', await post(hostA, chatId, 'Where is order 7?'), 2);
await show('host-b', await get(hostB, chatId));
await hostA.close();
await show('replay', await get(hostB, chatId));
await hostB.close();
