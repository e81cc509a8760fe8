import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { expect, test } from 'vitest';

const root = new URL('../../', import.meta.url);
const BASE = ['util', 'model'];
const CORE = [...BASE, 'store', 'archive', 'transcript', 'core'];
/** What each part may import, beside itself. `index` is the public API. */
const ALLOWED = {
  util: [],
  model: ['util'],
  store: BASE,
  archive: BASE,
  transcript: BASE,
  core: CORE,
  features: CORE,
  api: [...CORE, 'features'],
  index: [...CORE, 'features', 'api'],
  workers: [...CORE, 'features', 'api'],
  adapters: ['index', 'util'],
  gateway: ['index', 'util'],
  'local-redis': ['util'],
  testing: [...CORE, 'api', 'local-redis'],
  cli: [...BASE, 'local-redis', 'transcript', 'features', 'api', 'index', 'gateway', 'workers'],
  web: ['index', 'util', 'transcript'],
  examples: [],
};

const partOf = (path: string) => /^(?:src\/)?([^/.]+)/.exec(path)?.[1] ?? path;
const sources = ['src', 'workers', 'web', 'examples'].flatMap((folder) =>
  (readdirSync(new URL(folder, root), { recursive: true }) as string[])
    .filter((file) => /\.(tsx?|mjs)$/.test(file))
    .map((file) => `${folder}/${file.replaceAll('\\', '/')}`),
);

function importsOf(path: string) {
  const text = readFileSync(new URL(path, root), 'utf8');
  const found = text.matchAll(/^(?:import|export)( type)?\b[^;'=]*?from '([^']+)';|\b(import)\('([^']+)'\)/gm);
  return [...found].map(([, typeOnly, fixed, dynamic, lazy]) => {
    const name = fixed ?? lazy;
    const named = name.startsWith('.') ? posix.join(posix.dirname(path), name) : undefined;
    const target = named && (sources.find((file) => file.replace(/\.tsx?$/, '.js') === named) ?? named);
    return { path, name, target, loaded: !typeOnly && !dynamic, typeOnly };
  });
}

const edges = sources.flatMap(importsOf).filter(({ target }) => target !== undefined);

/** The shortest cycle through each of `starts` that is on one. */
function cyclesThrough(starts: string[], pairs: string[][]) {
  return starts.flatMap((start) => {
    const ways = new Map([[start, [start]]]);
    for (const [node, way] of ways) {
      for (const [, next] of pairs.filter(([from]) => from === node)) {
        if (next === start) return [[...way, start].join(' -> ')];
        if (!ways.has(next)) ways.set(next, [...way, next]);
      }
    }
    return [];
  });
}

/** The two entries, files or folders, of the deepest folder that has both paths. */
function neighbours(...paths: string[]) {
  const [from, to] = paths.map((path) => path.split('/'));
  const depth = from.findIndex((name, at) => name !== to[at]) + 1;
  return [from, to].map((names) => names.slice(0, depth).join('/'));
}

test('imports point one way', () => {
  const wrong = edges.filter(({ path, target }) => ![partOf(path), ...ALLOWED[partOf(path)]].includes(partOf(target)));
  expect(edges.length).toBeGreaterThan(500);
  expect(wrong.map(({ path, target }) => `${path} -> ${target}`)).toEqual([]);
});

test('no folder, at any depth, is on a cycle of imports, even of types', () => {
  // The command line is in `src` and above `workers`, so those two are compared by their parts.
  const pairs = edges.map(({ path, target }) =>
    neighbours(...[path, target].map((each) => each.replace(/^src\//, ''))),
  );
  const folders = [...new Set(pairs.flat())].filter((entry) => !entry.includes('.'));
  expect(folders).toEqual(expect.arrayContaining(['core', 'core/log', 'features/workspaces/git', 'web/views']));
  expect(cyclesThrough(folders, pairs)).toEqual([]);
});

test('no file is on a cycle of imports that run', () => {
  const pairs = edges.filter(({ typeOnly }) => !typeOnly).map(({ path, target }) => [path, target]);
  expect(cyclesThrough(sources, pairs)).toEqual([]);
});

test('cycles are found', () => {
  const pairs = [neighbours('a/x/1.ts', 'a/y/1.ts'), neighbours('a/y/2.ts', 'a/x/2.ts')];
  expect(cyclesThrough(['a/x'], pairs)).toEqual(['a/x -> a/y -> a/x']);
});

test('the examples use the package as its users do', () => {
  const examples = sources.filter((path) => partOf(path) === 'examples');
  expect(examples.filter((path) => /\b(dist|src)\//.test(readFileSync(new URL(path, root), 'utf8')))).toEqual([]);
});

test('only the store talks to Redis', () => {
  const users = sources.flatMap(importsOf).filter(({ name, typeOnly }) => name === 'ioredis' && !typeOnly);
  expect([...new Set(users.map(({ path }) => partOf(path)))]).toEqual(['store']);
});

test('only the testing kit can reach the script that moves the clock', () => {
  const reaching = new Set(['src/store/testing-scripts.generated.ts']);
  for (const file of reaching) for (const { path, target } of edges) if (target === file) reaching.add(path);
  expect([...reaching]).toContain('src/testing/index.ts');
  expect([...reaching].filter((path) => !/^src\/(testing\/|store\/testing-)/.test(path))).toEqual([]);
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
