import { type Node, Parser } from 'commonmark';
import { type ComponentChildren, h, type JSX } from 'preact';
import { useMemo } from 'preact/hooks';

const parser = new Parser();
const MAX_DEPTH = 24;
const TAGS: Partial<Record<Node['type'], string>> = {
  emph: 'em',
  strong: 'strong',
  item: 'li',
  block_quote: 'blockquote',
};
/** CommonMark has no tables, but agents write them: a row of cells, a rule, and more rows. */
const TABLE = /^\|.*\|\s*\n\|[\s:|-]+\|\s*(?:\n|$)/;

function childrenOf(node: Node, lines: string[], depth: number): ComponentChildren[] {
  const children: ComponentChildren[] = [];
  for (let child = node.firstChild; child; child = child.next) children.push(draw(child, lines, depth + 1));
  return children;
}

function table([head = '', , ...body]: string[]): JSX.Element {
  const cells = (line: string, tag: string): JSX.Element[] =>
    line
      .trim()
      .replace(/^\||\|$/g, '')
      .split(/(?<!\\)\|/)
      .map((cell) => {
        const first = parser.parse(cell.trim()).firstChild;
        return h(tag, null, first?.type === 'paragraph' ? childrenOf(first, [], 1) : cell);
      });
  const rows = body.map((line) => h('tr', null, cells(line, 'td')));
  return h('table', null, h('thead', null, h('tr', null, cells(head, 'th'))), h('tbody', null, rows));
}

/** Only elements without attributes come out, so nothing in the text can run, load or lead anywhere. */
function draw(node: Node, lines: string[], depth: number): ComponentChildren {
  if (depth > MAX_DEPTH) return '…';
  const children = childrenOf(node, lines, depth);
  switch (node.type) {
    case 'paragraph': {
      const source = lines.slice(node.sourcepos[0][0] - 1, node.sourcepos[1][0]);
      return TABLE.test(source.join('\n')) ? table(source) : <p>{children}</p>;
    }
    case 'heading':
      return <h4>{children}</h4>;
    case 'list':
      return node.listType === 'ordered' ? <ol start={node.listStart}>{children}</ol> : <ul>{children}</ul>;
    case 'code':
      return <code>{node.literal}</code>;
    case 'code_block':
    case 'html_block':
      return <pre>{node.literal}</pre>;
    case 'link':
    case 'image':
      if (node.firstChild?.literal === node.destination) return children;
      return [children, ' ', h('span', { class: 'dim' }, `(${node.destination})`)];
    case 'softbreak':
    case 'linebreak':
      return <br />;
    case 'thematic_break':
      return <hr />;
    default: {
      const tag = TAGS[node.type];
      return tag ? h(tag, null, children) : (node.literal ?? children);
    }
  }
}

export function Markdown({ text }: { text: string }): JSX.Element {
  const content = useMemo(() => draw(parser.parse(text), text.split(/\r\n|\n|\r/), 0), [text]);
  return <div class="markdown">{content}</div>;
}
