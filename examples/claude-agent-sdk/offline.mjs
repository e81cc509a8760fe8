// Stands in for the Messages API on loopback, so that the SDK runs with no key and no network.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

async function stream(response, { model }, reply) {
  const send = (type, fields) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
  const { content = [reply].flat(), usage = { input: 10, output: 5 } } = reply;
  const message = { id: `msg_${crypto.randomUUID()}`, type: 'message', role: 'assistant', model, content: [] };
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  send('message_start', { message: { ...message, usage: { input_tokens: usage.input, output_tokens: 1 } } });
  let [index, stopReason] = [0, 'end_turn'];
  for await (const block of content) {
    if (block.type === 'tool_use') {
      stopReason = 'tool_use';
      send('content_block_start', { index, content_block: { ...block, input: {} } });
      const delta = { type: 'input_json_delta', partial_json: JSON.stringify(block.input) };
      send('content_block_delta', { index, delta });
    } else {
      send('content_block_start', { index, content_block: { type: 'text', text: '' } });
      for await (const text of block.chunks ?? [block.text])
        send('content_block_delta', { index, delta: { type: 'text_delta', text } });
    }
    send('content_block_stop', { index: index++ });
  }
  send('message_delta', { delta: { stop_reason: stopReason }, usage: { output_tokens: usage.output } });
  send('message_stop');
  response.end();
}

/**
 * `respond` turns a request into a content block, several, or `{ content, usage }`, and may throw an error with a
 * `status`. Resolves the server's URL.
 */
export async function mockMessagesApi(respond) {
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST' || !/^\/v1\/messages(\?|$)/.test(request.url)) return response.writeHead(404).end();
    try {
      const body = await json(request);
      await stream(response, body, await respond(body));
    } catch ({ status = 500, headers, message }) {
      if (response.headersSent) return response.destroy();
      const error = { type: status === 400 ? 'invalid_request_error' : 'api_error', message };
      response.writeHead(status, { ...headers, 'content-type': 'application/json' });
      response.end(JSON.stringify({ type: 'error', error }));
    }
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
