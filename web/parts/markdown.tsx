import MarkdownIt, { type Token } from 'markdown-it';
import { type ComponentChildren, h, type JSX } from 'preact';
import { useMemo } from 'preact/hooks';

// Only its tokens are used, never its HTML. An address is shown as it was written, so none needs checking or escaping.
const parser = new MarkdownIt({ html: true });
parser.validateLink = () => true;
parser.normalizeLink = parser.normalizeLinkText = (address) => address;
const MAX_DEPTH = 24;

/** Draws tokens up to the one that closes their parent. */
function drawAll(tokens: Iterator<Token, undefined>, depth: number): ComponentChildren[] {
  const drawn: ComponentChildren[] = [];
  for (let token = tokens.next().value; token && token.nesting >= 0; token = tokens.next().value) {
    const children = drawAll(token.nesting > 0 ? tokens : (token.children ?? []).values(), depth + 1);
    drawn.push(depth > MAX_DEPTH ? '…' : draw(token, children));
  }
  return drawn;
}

/** No attribute comes from the text but a list's first number, so nothing in it can run, load or lead anywhere. */
function draw(token: Token, children: ComponentChildren[]): ComponentChildren {
  switch (token.type) {
    case 'inline':
      return children;
    case 'heading_open':
      return <h4>{children}</h4>;
    case 'ordered_list_open':
      return <ol start={Number(token.attrGet('start') ?? 1)}>{children}</ol>;
    case 'code_inline':
      return <code>{token.content}</code>;
    case 'fence':
    case 'code_block':
    case 'html_block':
      return <pre>{token.content}</pre>;
    case 'link_open':
    case 'image': {
      const address = token.attrGet('href') ?? token.attrGet('src');
      return children[0] === address ? children : [children, ' ', h('span', { class: 'dim' }, `(${address})`)];
    }
    default:
      // The parser's own tags: paragraphs, emphasis, lists, quotes, tables, rules and line breaks.
      return token.tag ? h(token.tag, null, children) : token.content;
  }
}

export function Markdown({ text }: { text: string }): JSX.Element {
  const content = useMemo(() => drawAll(parser.parse(text, {}).values(), 0), [text]);
  return <div class="markdown">{content}</div>;
}
