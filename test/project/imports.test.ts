import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { expect, test } from 'vitest';

const root = new URL('../../', import.meta.url);
const LOWER = ['store', 'archive', 'transcript', 'workspace'];
/** What each part may import, beside itself. `index` is the public API. */
const ALLOWED = {
  model: [],
  ...Object.fromEntries(LOWER.map((part) => [part, ['model']])),
  sessions: [...LOWER, 'model'],
  index: ['sessions', ...LOWER, 'model'],
  workers: ['sessions', ...LOWER, 'model'],
  adapters: ['index'],
  gateway: ['index'],
  cli: ['gateway', 'workers', 'index', 'sessions', ...LOWER, 'model'],
};

const partOf = (path: string) => /^(?:src\/)?([^/.]+)/.exec(path)?.[1] ?? path;
const sources = ['src', 'workers'].flatMap((folder) =>
  (readdirSync(new URL(folder, root), { recursive: true }) as string[])
    .filter((file) => file.endsWith('.ts'))
    .map((file) => `${folder}/${file.replaceAll('\\', '/')}`),
);

function importsOf(path: string) {
  const text = readFileSync(new URL(path, root), 'utf8');
  const found = text.matchAll(/^(?:import|export)( type)?\b[^;'=]*?from '([^']+)';|\b(import)\('([^']+)'\)/gm);
  return [...found].map(([, typeOnly, fixed, dynamic, lazy]) => {
    const name = fixed ?? lazy;
    const target = name.startsWith('.') ? posix.join(posix.dirname(path), name).replace(/\.js$/, '.ts') : undefined;
    return { name, target, loaded: !typeOnly && !dynamic, typeOnly };
  });
}

test('imports point one way', () => {
  const edges = sources.flatMap((path) => importsOf(path).flatMap(({ target }) => (target ? [{ path, target }] : [])));
  const wrong = edges.filter(({ path, target }) => ![partOf(path), ...ALLOWED[partOf(path)]].includes(partOf(target)));
  expect(edges.length).toBeGreaterThan(500);
  expect(wrong).toEqual([]);
});

test('only the store talks to Redis', () => {
  const users = sources.filter((path) => importsOf(path).some(({ name, typeOnly }) => name === 'ioredis' && !typeOnly));
  expect([...new Set(users.map(partOf))]).toEqual(['store']);
});

test('importing the library loads no package but ioredis and zod', () => {
  const [files, packages] = [new Set(['src/index.ts']), new Set<string>()];
  for (const path of files) {
    for (const { name, target, loaded } of importsOf(path)) {
      if (loaded && target) files.add(target);
      else if (loaded && !name.startsWith('node:')) packages.add(name);
    }
  }
  expect([...packages].sort()).toEqual(['ioredis', 'zod']);
});
