import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, extname, join } from 'node:path';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { BatonError } from '../../index.js';
import { invalid } from '../../util/validate.js';

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self' data:",
  "font-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

const MEDIA_TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
  '.png': 'image/png',
  '.woff2': 'font/woff2',
};

/** One plain name, which cannot lead out of its folder. */
const ASSET_NAME = /^[\w-]+(\.[\w-]+)+$/;

const noSuchFile = (): BatonError => new BatonError('NOT_FOUND', 'The dashboard has no such file.');

function builtFolder(): string {
  try {
    return join(dirname(createRequire(import.meta.url).resolve('agent-baton/package.json')), 'dist', 'web');
  } catch {
    throw invalid(
      'options.dashboard',
      "a bundle lacks the dashboard's files. Give false, or keep agent-baton out of the bundle",
    );
  }
}

async function sendFile(reply: FastifyReply, path: string, caching: string): Promise<FastifyReply> {
  const bytes = await readFile(path).catch((error: NodeJS.ErrnoException) => {
    throw error.code === 'ENOENT' || error.code === 'ENAMETOOLONG' ? noSuchFile() : error;
  });
  return reply
    .headers({ 'content-security-policy': POLICY, 'referrer-policy': 'no-referrer', 'cache-control': caching })
    .type(MEDIA_TYPES[extname(path)] ?? 'application/octet-stream')
    .send(bytes);
}

/** The page and its assets hold no data, so they need no token. */
export function serveDashboard(app: FastifyInstance): void {
  const folder = builtFolder();
  app.get('/', (request, reply) => {
    const [path = ''] = request.url.split('?');
    // The page's URLs are relative, so its own must end in a slash.
    if (!path.endsWith('/')) return reply.redirect(`./${path.slice(path.lastIndexOf('/') + 1)}/`);
    return sendFile(reply, join(folder, 'index.html'), 'no-cache');
  });
  app.get<{ Params: { name: string } }>('/assets/:name', ({ params: { name } }, reply) => {
    if (!ASSET_NAME.test(name)) throw noSuchFile();
    return sendFile(reply, join(folder, 'assets', name), 'public, max-age=31536000, immutable');
  });
}
