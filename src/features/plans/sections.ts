import type { default as Parser, Token } from 'markdown-it';

/** A heading of a plan with the lines below it, up to the next heading of any level. */
export interface PlanSection {
  /** The heading's slug. The second of two equal ones ends in `-2`. */
  id: string;
  heading: string;
  level: number;
  /** The first and the last line, counted from 0. */
  lineStart: number;
  lineEnd: number;
  /** The nearest earlier heading of a lower level. */
  parentId?: string;
  /** The heading, and the task and step ids in the first ten lines. Sorted and distinct. */
  anchorTerms: string[];
}

const ANCHOR_LINES = 10;
const ANCHOR = /^(?:(?:[-*+]|\d+[.)])\s+)?(?:task_id|step_id|current_step_id)\s*:(.*)$/;

/** Lines as CommonMark counts them. A final line break begins no line. */
export function linesOf(markdown: string): string[] {
  const lines = markdown.replace(/^\uFEFF/, '').split(/\r\n|\n|\r/);
  if (lines.at(-1) === '') lines.pop();
  return lines;
}

/** CommonMark would take the end of YAML front matter for the underline of a heading. */
function withoutFrontMatter(lines: string[]): string[] {
  if (lines[0]?.trimEnd() !== '---' || !/^[\w-]+:/.test(lines[1] ?? '')) return lines;
  const end = lines.findIndex((line, index) => index > 0 && line.trimEnd() === '---');
  return lines.map((line, index) => (index <= end ? '' : line));
}

function plainText({ type, content, children }: Token): string {
  if (children) return children.map(plainText).join('');
  if (type === 'softbreak' || type === 'hardbreak') return ' ';
  return type === 'html_inline' ? '' : content;
}

async function loadParser(): Promise<Parser> {
  const { default: MarkdownIt } = await import('markdown-it');
  // Plain CommonMark, since a plan's state names sections by their ids: a table would change what counts as a heading.
  const parser = new MarkdownIt({ html: true }).disable(['table', 'strikethrough']);
  parser.validateLink = () => true;
  parser.normalizeLinkText = (address) => address;
  return parser;
}

/** Making a parser takes longer than parsing a plan. */
let sharedParser: Promise<Parser> | undefined;

async function headingsOf(markdown: string): Promise<{ heading: string; level: number; start: number }[]> {
  sharedParser ??= loadParser();
  return (await sharedParser).parse(markdown, {}).flatMap(({ type, level, tag, map }, index, tokens) => {
    const text = tokens[index + 1];
    if (type !== 'heading_open' || level > 0 || !map || !text) return [];
    return { heading: plainText(text).trim(), level: Number(tag.slice(1)), start: map[0] };
  });
}

function slugger(): (heading: string) => string {
  const taken = new Set<string>();
  const counts = new Map<string, number>();
  return (heading) => {
    const words = heading
      .normalize('NFC')
      .toLowerCase()
      .match(/[\p{L}\p{N}][\p{L}\p{M}\p{N}]*/gu);
    const slug = words?.join('-') ?? 'section';
    let id = slug;
    while (taken.has(id)) {
      const count = (counts.get(slug) ?? 1) + 1;
      counts.set(slug, count);
      id = `${slug}-${count}`;
    }
    taken.add(id);
    return id;
  };
}

function anchorsIn(lines: string[]): string[] {
  return lines.flatMap((line) => {
    const value = ANCHOR.exec(line.trim())?.[1]?.trim();
    return value ? [value.replace(/^(["'`])(.+)\1$/, '$2')] : [];
  });
}

/** The sections of a plan. A heading inside a quote or a list item begins none. */
export async function parseSections(markdown: string): Promise<PlanSection[]> {
  const lines = linesOf(markdown);
  const headings = await headingsOf(withoutFrontMatter(lines).join('\n'));
  const idOf = slugger();
  let ancestors: PlanSection[] = [];
  return headings.map(({ heading, level, start }, index) => {
    const end = headings[index + 1]?.start ?? lines.length;
    const anchors = anchorsIn(lines.slice(start, Math.min(end, start + ANCHOR_LINES)));
    ancestors = ancestors.filter((ancestor) => ancestor.level < level);
    const parent = ancestors.at(-1);
    const section = {
      id: idOf(heading),
      heading,
      level,
      lineStart: start,
      lineEnd: end - 1,
      ...(parent && { parentId: parent.id }),
      anchorTerms: [...new Set([heading, ...anchors])].filter(Boolean).sort(),
    };
    ancestors.push(section);
    return section;
  });
}
