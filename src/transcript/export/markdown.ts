import { forTerminal } from '../../util/terminal.js';
import { type Layout, oneLine } from './passages.js';

/** What a renderer might run or fetch: HTML, an image, a link definition, or a link that is not to the web. */
const ACTIVE = /<[A-Za-z/!?]|!\[|\]:|\]\((?!https?:\/\/)/;

function inline(text: string): string {
  return forTerminal(oneLine(text)).replace(/[\\`*_[\]<>&#|~]/g, '\\$&');
}

function fenced(text: string): string {
  let longest = 2;
  for (const [run] of text.matchAll(/`{3,}/g)) longest = Math.max(longest, run.length);
  const fence = '`'.repeat(longest + 1);
  return `${fence}\n${text}\n${fence}`;
}

/** Prose keeps its own Markdown, inside a quote that also ends whatever it leaves open. */
function prose(text: string): string {
  return ACTIVE.test(text) ? fenced(text) : text.replace(/^/gm, '> ');
}

export const markdown: Layout = {
  open: (title, facts) =>
    `# ${inline(title)}\n\n${facts.map(([name, value]) => `- **${name}:** ${inline(value)}\n`).join('')}`,
  passage: ({ kind, label, text }) => {
    if (kind === 'note') return `\n*${inline(label)}* ${inline(text)}`.trimEnd().concat('\n');
    if (kind === 'user' || kind === 'assistant') return `\n## ${inline(label)}\n\n${prose(forTerminal(text))}\n`;
    return `\n**${inline(label)}**\n\n${(kind === 'thinking' ? prose : fenced)(forTerminal(text))}\n`;
  },
  close: '',
};
