import { readFileSync } from 'node:fs';
import { posix } from 'node:path';

const root = new URL('../../', import.meta.url);
const DECLARATION = /^(?:export )?(?:declare )?(?:abstract )?(?:interface|type|class|function|const) (\w+)/;

interface Module {
  declarations: Map<string, { text: string; documented: boolean }>;
  /** For each name that it imports or passes on: the module, if it is ours, and the name there. */
  links: Map<string, [path: string | undefined, name: string]>;
  exported: string[];
}

const modules = new Map<string, Module>();

/** Reads a declaration file as tsc writes it: each statement begins in the first column. */
function moduleAt(path: string): Module {
  const module: Module = modules.get(path) ?? { declarations: new Map(), links: new Map(), exported: [] };
  if (modules.has(path)) return module;
  modules.set(path, module);
  const source = readFileSync(new URL(path, root), 'utf8').replace(/^\/\*\*[\s\S]*?\*\/\n/gm, '@');
  for (const marked of source.replace(/^ +\/\*\*[\s\S]*?\*\/\n|^ +#private;\n/gm, '').split(/\n(?=[@a-z])/)) {
    const text = marked.replace(/^@+/, '').trim();
    const [, verb, names, from] = /^(import|export)(?: type)? \{([^}]*)\}(?: from '(.*)')?;/.exec(text) ?? [];
    for (const item of names?.match(/\w[\w ]*\w|\w/g) ?? []) {
      const [name, alias = name] = item.replace(/^type /, '').split(' as ');
      const ours = from?.startsWith('.') ? posix.join(posix.dirname(path), from).replace(/\.js$/, '.d.ts') : undefined;
      if (from) module.links.set(alias, [ours, name]);
      if (verb === 'export') module.exported.push(alias);
    }
    const name = DECLARATION.exec(text)?.[1];
    if (!name) continue;
    const earlier = module.declarations.get(name);
    module.declarations.set(name, {
      text: `${earlier ? `${earlier.text}\n` : ''}${text.replace(/^(export )?(declare )?/, '')}`,
      documented: earlier?.documented || marked.startsWith('@'),
    });
    if (text.startsWith('export') && !earlier) module.exported.push(name);
  }
  return module;
}

function find(path: string, name: string) {
  const module = moduleAt(path);
  const declaration = module.declarations.get(name);
  const [next, there = name] = module.links.get(name) ?? [];
  return declaration ? { path, name, ...declaration } : next && find(next, there);
}

const keyOf = ({ name, path }: { name: string; path: string }) => `${name} ${path}`;

/**
 * Each entry point's names, then every declaration that a user can reach from them. It is read from `dist`.
 * `unexported` has the types that an entry point uses, and that neither it nor the main one exports.
 */
export function apiReport() {
  const { exports } = JSON.parse(readFileSync(new URL('package.json', root), 'utf8'));
  const reached = new Map<string, string>();
  const undocumented: string[] = [];
  const unexported = new Set<string>();
  const inRoot = new Set<string>();
  const visit = (path: string, name: string, seen: Map<string, string>) => {
    const found = find(path, name);
    if (!found || seen.has(keyOf(found))) return;
    seen.set(keyOf(found), found.text);
    for (const word of new Set<string>(found.text.match(/(?<![\w.'"])[A-Za-z_]\w*(?![\w'"]|\??:|\()/g)))
      visit(found.path, word, seen);
  };
  const entries = Object.entries<{ types?: string }>(exports).flatMap(([subpath, { types }]) => {
    if (!types) return [];
    const path = posix.normalize(types);
    const names = moduleAt(path).exported.toSorted();
    const seen = new Map<string, string>();
    const exported = subpath === '.' ? inRoot : new Set(inRoot);
    const lines = names.map((name) => {
      visit(path, name, seen);
      const found = find(path, name);
      if (!found) return name;
      exported.add(keyOf(found));
      if (!found.documented) undocumented.push(name);
      return found.name === name ? name : `${name} (${found.name} below)`;
    });
    for (const [key, text] of seen) {
      reached.set(key, text);
      if (!exported.has(key) && !text.startsWith('const ')) unexported.add(key.split(' ')[0]);
    }
    return `// ${posix.join('agent-baton', subpath)}\n${lines.join('\n')}`;
  });
  const declarations = [...reached].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, text]) => text);
  return {
    text: `${[...entries, '// Declarations', ...declarations].join('\n\n')}\n`,
    undocumented,
    unexported: [...unexported].sort(),
  };
}
