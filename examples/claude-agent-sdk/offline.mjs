// Stands in for the Messages API on loopback, so that the SDK runs with no key and no network.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

function stream(response, { model }, block) {
  const send = (type, fields) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
  const isCall = block.type === 'tool_use';
  const id = `msg_${crypto.randomUUID()}`;
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  send('message_start', {
    message: {
      id,
      type: 'message',
      role: 'assistant',
      model,
      content: [],
      usage: { input_tokens: 10, output_tokens: 1 },
    },
  });
  send('content_block_start', { index: 0, content_block: isCall ? { ...block, input: {} } : { ...block, text: '' } });
  const delta = isCall
    ? { type: 'input_json_delta', partial_json: JSON.stringify(block.input) }
    : { type: 'text_delta', text: block.text };
  send('content_block_delta', { index: 0, delta });
  send('content_block_stop', { index: 0 });
  send('message_delta', { delta: { stop_reason: isCall ? 'tool_use' : 'end_turn' }, usage: { output_tokens: 5 } });
  send('message_stop');
  response.end();
}

/** `respond` turns a request into one content block. Resolves the server's URL. */
export async function mockMessagesApi(respond) {
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST' || !/^\/v1\/messages(\?|$)/.test(request.url)) return response.writeHead(404).end();
    const body = await json(request).catch(() => undefined);
    if (body) stream(response, body, await respond(body));
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

/** Options for a query that talks only to `url`, and inherits no setting, credential or endpoint of this machine. */
export function offline(url, folder) {
  return {
    cwd: folder,
    settingSources: [],
    tools: [],
    env: {
      PATH: process.env.PATH,
      HOME: folder,
      CLAUDE_CONFIG_DIR: folder,
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: 'dummy',
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
    },
  };
}
