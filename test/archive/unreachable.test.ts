import { existsSync, mkdirSync, readdirSync, renameSync, rmdirSync, rmSync, writeFileSync } from 'node:fs';
import { request as forward } from 'node:http';
import { join } from 'node:path';
import { pino } from 'pino';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Archive } from '../../src/archive/archive.js';
import type { ConnectOptions } from '../../src/index.js';
import { restore, workOnce } from '../../workers/index.js';
import { baton as command } from '../cli/support.js';
import { collect, deploy, eventsOf } from '../support/deployment.js';
import { serveHttp } from '../support/http.js';
import { type Minio, minioMissing, scratchFolder, startMinio, startStandalone } from '../support/servers.js';

const UNREACHABLE = { code: 'UNAVAILABLE', reason: 'archive_unreachable' };
const hello = { type: 'user_input', content: 'hello' } as const;

/** Runs every kind of call during an outage, which `begin` starts and its result ends, and then sees that none did harm. */
async function expectOutage(archive: ConnectOptions['archive'], begin: () => () => void) {
  const { baton } = await deploy({ archive });
  await baton.project('idle').configure({ retention: { coldAfterMs: 0 } });
  const cold = await baton.create({ id: 'cold', project: 'idle', events: [hello] });
  const warm = await baton.create({ id: 'warm', events: [hello] });
  const attachment = await warm.attach('text');
  await workOnce(baton);
  expect((await cold.info()).cold).toBe(true);
  await baton.create({ id: 'unarchived' });

  const end = begin();
  const calls = {
    read: () => collect(warm.read()),
    messages: () => warm.messages(),
    search: () => collect(baton.search('hello')),
    fork: () => warm.fork(),
    thaw: () => cold.acquire(),
    info: () => cold.info(),
    list: () => baton.list(),
    attach: () => warm.attach('more'),
    attachments: () => cold.attachments(),
    readAttachment: () => collect(warm.readAttachment(attachment)),
    verify: () => baton.verify(),
    'verify of one': () => warm.verify(),
    'verify of an empty tenant': () => baton.tenant('other').verify(),
    archiver: () => workOnce(baton),
    restore: () => restore(baton),
    delete: () => warm.delete(),
    'delete of a cold one': () => cold.delete(),
  };
  for (const [name, call] of Object.entries(calls)) await expect.soft(call(), name).rejects.toMatchObject(UNREACHABLE);
  end();

  expect((await workOnce(baton)).failures).toEqual([]);
  expect([await eventsOf(warm), await eventsOf(cold)]).toEqual([[hello], [hello]]);
  expect((await baton.list()).sessions.map(({ id }) => id).sort()).toEqual(['cold', 'unarchived', 'warm']);
  expect(await baton.verify()).toMatchObject({ problems: [], branches: [] });
}

/** Moves a file or folder away. Gives the way back, which fails if something was made in its place. */
function moveAway(path: string) {
  renameSync(path, `${path}.away`);
  return () => {
    expect(existsSync(path)).toBe(false);
    renameSync(`${path}.away`, path);
  };
}

function unmount(root: string) {
  const back = moveAway(root);
  mkdirSync(root);
  return () => {
    // Fails unless the mount point is still empty.
    rmdirSync(root);
    back();
  };
}

describe('on disk', () => {
  const OUTAGES = {
    'the folder is gone': moveAway,
    'the mount point is empty': unmount,
    'baton.json is gone': (root: string) => moveAway(join(root, 'baton.json')),
    'every system call fails': (root: string) => {
      const back = moveAway(root);
      writeFileSync(root, '');
      return () => {
        rmSync(root);
        back();
      };
    },
  };

  test.each(Object.entries(OUTAGES))('when %s, calls are UNAVAILABLE and nothing is lost', async (_, begin) => {
    const root = join(scratchFolder(), 'archive');
    await expectOutage(root, () => begin(root));
  });

  test.each([moveAway, unmount])('a write that loses its volume halfway makes no folder: %o', async (begin) => {
    const root = join(scratchFolder(), 'archive');
    const archive = await Archive.open(root);
    await archive.claim({});
    await archive.marker();
    let end = () => {};
    async function* source() {
      yield Buffer.from('half');
      end = begin(root);
    }
    await expect(archive.storage.write('tenant/session/file', source())).rejects.toMatchObject(UNREACHABLE);
    end();
  });

  test('with Redis empty too, neither a host nor `baton restore` starts a new deployment', async () => {
    const [redis, root] = [await startStandalone(), join(scratchFolder(), 'archive')];
    const { baton, env } = await deploy({ redis: redis.url, archive: root });
    await baton.create({ id: 'kept' });
    await workOnce(baton);
    const end = unmount(root);
    await redis.client().flushall();
    await expect(baton.create()).rejects.toMatchObject(UNREACHABLE);
    expect(await command(['restore'], { env })).toMatchObject({ stderr: expect.stringContaining('is unreachable') });
    expect(readdirSync(root)).toEqual([]);
    end();
    expect(await restore(baton)).toMatchObject({ sessions: 1, complete: true });
  });
});

describe.skipIf(minioMissing)(minioMissing ?? 'on S3', () => {
  let minio: Minio;
  beforeAll(async () => {
    minio = await startMinio();
  }, 300_000);

  /** An archive on MinIO, behind a server that itself answers the requests for which `refusal` gives a status and code. */
  async function gated(prefix: string, refusal: (path: string) => [number, string] | undefined) {
    const endpoint = await serveHttp((request, response) => {
      const { method, url: path = '', headers } = request;
      const [status, code] = refusal(path) ?? [];
      if (status)
        return request.resume().on('end', () => response.writeHead(status).end(`<Error><Code>${code}</Code></Error>`));
      return request.pipe(
        forward(minio.endpoint, { method, path, headers }, (reply) =>
          reply.pipe(response.writeHead(reply.statusCode as number, reply.headers)),
        ),
      );
    });
    return { url: `s3://${minio.bucket}/${prefix}`, endpoint, credentials: minio.credentials, attempts: 1 };
  }

  test.each([
    [503, 'ServiceUnavailable'],
    [403, 'AccessDenied'],
    [404, 'NoSuchBucket'],
  ])('under %d %s, calls are UNAVAILABLE and nothing is lost', async (status, code) => {
    let down = false;
    await expectOutage(await gated(code, () => (down ? [status, code] : undefined)), () => {
      down = true;
      return () => {
        down = false;
      };
    });
  });

  test('a denied listing of uploads is logged once, tried each hour, and fails no compaction', async () => {
    let listings = 0;
    const archive = await gated('sweep', (path) => {
      if (!/\?uploads\b/.test(path)) return undefined;
      listings++;
      return [403, 'AccessDenied'];
    });
    const lines: string[] = [];
    const logger = pino({ level: 'warn' }, { write: (line) => void lines.push(line) });
    const { baton } = await deploy({ archive, logger });
    const compact = async () => expect((await workOnce(baton, { only: ['compaction'] })).failures).toEqual([]);
    await compact();
    await compact();
    expect(listings).toBe(1);

    const now = performance.now.bind(performance);
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + 3_600_000);
    onTestFinished(() => clock.mockRestore());
    await compact();
    expect(listings).toBe(2);
    expect(lines).toEqual([expect.stringContaining('ListBucketMultipartUploads')]);
  });
});
