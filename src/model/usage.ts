import type { SessionFields } from './fields.js';
import type { Summary, Usage } from './info.js';

/** Where the descendants' counts begin in an entry of lua/lib/usage.lua. */
const BELOW = 7;

/** Undefined when the kinds do not add up to the total, some of which format 1 has then counted. */
function byKind([total = 0, input = 0, output = 0, cacheRead = 0, cacheWrite = 0]: number[]): Usage | undefined {
  return input + output === total ? { input, output, cacheRead, cacheWrite } : undefined;
}

export function usageOf({
  tokenTotal,
  usage: counts,
  treeEntry,
}: SessionFields<'tokenTotal' | 'usage' | 'treeEntry'>): Pick<
  Summary,
  'tokenTotal' | 'usage' | 'treeTokenTotal' | 'treeUsage'
> {
  const own = [tokenTotal, ...counts.map(Number)];
  const tree = treeEntry.length === 0 ? own : treeEntry.slice(BELOW).map((count, at) => Number(count) + (own[at] ?? 0));
  const [usage, treeUsage] = [byKind(own), byKind(tree)];
  return { tokenTotal, ...(usage && { usage }), treeTokenTotal: tree[0] ?? 0, ...(treeUsage && { treeUsage }) };
}
