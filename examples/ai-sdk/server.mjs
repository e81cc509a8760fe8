import { fileURLToPath } from 'node:url';
import { serve } from '@hono/node-server';
import { connect } from 'agent-baton';
import { chatHandlers } from 'agent-baton/ai-sdk';
import { build } from 'vite';

const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace, PORT = '3000' } = process.env;
const baton = await connect({ redis, archive, namespace });

/** Stands in for your sign-in: each browser is a user, by a cookie that nobody else can guess. */
const userOf = (request) => /(?:^|; )user=([0-9a-f-]{36})(?:;|$)/.exec(request.headers.get('cookie') ?? '')?.[1];

const chat = chatHandlers(baton, {
  pool: 'chat',
  authorize(request, { id }) {
    const user = userOf(request);
    return user && { session: `${user}:${id}`, actor: user };
  },
});

const root = fileURLToPath(new URL('.', import.meta.url));
const { output } = await build({ root, logLevel: 'error', build: { write: false } });

function page(request, path) {
  const file = output.find(({ fileName }) => `/${fileName}` === (path === '/' ? '/index.html' : path));
  if (!file) return new Response('Not found.', { status: 404 });
  const headers = { 'content-type': file.code ? 'text/javascript' : 'text/html' };
  if (!userOf(request)) headers['set-cookie'] = `user=${crypto.randomUUID()}; HttpOnly; SameSite=Lax; Max-Age=31536000`;
  return new Response(file.code ?? file.source, { headers });
}

function route(request) {
  const { pathname } = new URL(request.url);
  return pathname.startsWith('/api/chat') ? chat.fetch(request) : page(request, pathname);
}

serve({ fetch: route, hostname: '127.0.0.1', port: Number(PORT) }, ({ port }) =>
  console.log(`Open http://127.0.0.1:${port}`),
);
