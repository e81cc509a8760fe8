// Puts the Lua scripts into a TypeScript module, so that the library reads no file and survives a bundler.
// A line `--#include name` is replaced by lua/lib/name.lua, once per script.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';

const root = new URL('../', import.meta.url);

function expand(path, included) {
  return readFileSync(new URL(`lua/${path}`, root), 'utf8')
    .split(/\r?\n/)
    .flatMap((line) => {
      const name = /^--#include (\S+)$/.exec(line)?.[1];
      if (name === undefined) return /^\s*(--|$)/.test(line) ? [] : [line];
      if (included.has(name)) return [];
      included.add(name);
      return expand(`lib/${name}.lua`, included);
    });
}

const scripts = readdirSync(new URL('lua/', root))
  .filter((file) => file.endsWith('.lua'))
  .sort()
  .map((file) => [file.slice(0, -'.lua'.length), expand(file, new Set()).join('\n')]);

mkdirSync(new URL('src/store/', root), { recursive: true });
writeFileSync(
  new URL('src/store/scripts.generated.ts', root),
  `// Generated from lua/ by scripts/embed-lua.mjs.
export type ScriptName = ${scripts.map(([name]) => `'${name}'`).join(' | ') || 'never'};
export const SCRIPTS: Record<ScriptName, string> = ${JSON.stringify(Object.fromEntries(scripts), null, 2)};
`,
);
