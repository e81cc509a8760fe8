// The copy of the build that a run uses, with a planted bug if it has one.
import { appendFileSync, cpSync, realpathSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { tracked } from '../support/cleanup.js';
import type { RedisNode } from '../support/servers.js';
import { BUGS, type Bug, type LuaPatch, type MethodPatch } from './bugs.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const SCRIPTS = 'src/store/scripts.generated.js';
/** The channel on which a script says that its bug has fired, and the message with which a process does. */
export const FIRED = 'fired';

const load = (file: string) => import(pathToFileURL(join(ROOT, 'dist', file)).href);

async function luaCode({ script, wraps, body }: LuaPatch): Promise<string | undefined> {
  const head = `local function ${wraps}(`;
  const fired = `redis.pcall('PUBLISH', '${FIRED}', table.concat(redis.call('TIME'), ' '));`;
  const wrapped = `local original\n${head}...) ${body.replaceAll('FIRED', fired)} end\noriginal = function(`;
  const patched = Object.entries<string>((await load(SCRIPTS)).SCRIPTS)
    .filter(([name, text]) => (script ?? name) === name && text.includes(head))
    .map(([name, text]) => [name, text.replace(head, () => wrapped)]);
  return patched.length > 0 ? `Object.assign(SCRIPTS, ${JSON.stringify(Object.fromEntries(patched))});` : undefined;
}

async function methodCode({ file, wraps, body }: MethodPatch): Promise<string | undefined> {
  const [owner, name] = wraps.split('.');
  if (!(await load(file))[owner]?.prototype[name]) return undefined;
  return `const unpatched = ${owner}.prototype.${name};
    ${owner}.prototype.${name} = function (...args) {
      const original = unpatched.bind(this);
      ${body.replaceAll('FIRED', `process.send('${FIRED}')`)}
    };`;
}

/** What to append to which file of the build. It fails if the function that the bug wraps is gone. */
export async function patchOf(bug: Bug): Promise<{ file: string; code: string }> {
  const { patch } = BUGS[bug];
  const [file, code] = 'file' in patch ? [patch.file, await methodCode(patch)] : [SCRIPTS, await luaCode(patch)];
  if (!code) throw new Error(`Cannot plant ${bug}: dist/${file} no longer has ${patch.wraps}`);
  return { file, code };
}

/** Copies the built package and the programs, so that a build during the run changes nothing. Resolves the programs. */
export async function stagePackage(folder: string, bug?: Bug): Promise<string> {
  for (const path of ['package.json', 'dist', 'test/chaos/programs'])
    cpSync(join(ROOT, path), join(folder, path), { recursive: true });
  symlinkSync(realpathSync(join(ROOT, 'node_modules')), join(folder, 'node_modules'), 'junction');
  if (bug) {
    const { file, code } = await patchOf(bug);
    appendFileSync(join(folder, 'dist', file), `\n${code}\n`);
  }
  return join(folder, 'test/chaos/programs');
}

/** Collects the times at which a bug in the Lua fired. It misses those just after a restart of Redis. */
export async function watchFirings(nodes: RedisNode[]): Promise<Set<string>> {
  const times = new Set<string>();
  for (const node of nodes) {
    const listener = node.client().duplicate();
    tracked(() => listener.disconnect());
    listener.on('error', () => undefined).on('message', (_, time) => times.add(time));
    await listener.subscribe(FIRED);
  }
  return times;
}
