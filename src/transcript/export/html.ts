import { truncate } from '../../model/names.js';
import { forTerminal } from '../../util/terminal.js';
import { type Layout, oneLine, type Passage } from './passages.js';

const STYLE = `
:root { color-scheme: light dark; --page: #faf9f7; --card: #fff; --ink: #22211f; --dim: #6b6862; --line: #e3e0da;
  --accent: #2f5fc4; --tint: #edf2fc; --bad: #b3261e; }
@media (prefers-color-scheme: dark) { :root { --page: #171716; --card: #20201f; --ink: #e9e7e2; --dim: #a09d96;
  --line: #363532; --accent: #8fb0f7; --tint: #1e2738; --bad: #f2938c; } }
* { box-sizing: border-box; }
body { max-width: 54rem; margin: 0 auto; padding: 2.5rem 1rem 5rem; background: var(--page); color: var(--ink);
  font: 16px/1.55 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0 0 1rem; font-size: 1.6rem; line-height: 1.25; }
dl { display: flex; flex-wrap: wrap; gap: .6rem 2rem; margin: 0 0 2rem; padding-bottom: 1.5rem;
  border-bottom: 1px solid var(--line); font-size: .9rem; }
dt { color: var(--dim); font-size: .75rem; }
dd { margin: 0; }
article, details { margin: .5rem 0; border: 1px solid var(--line); border-radius: .6rem; background: var(--card); }
article { margin: 1rem 0; padding: .8rem 1rem; }
article.user { border-color: transparent; background: var(--tint); }
h2 { display: flex; justify-content: space-between; gap: 1rem; margin: 0 0 .3rem; color: var(--accent); font-size: .85rem; }
h2 a { color: var(--dim); font-weight: 400; text-decoration: none; }
article div, pre { white-space: pre-wrap; }
summary { padding: .4rem 1rem; overflow: hidden; color: var(--dim); font-size: .85rem; text-overflow: ellipsis;
  white-space: nowrap; cursor: pointer; }
summary b { margin-right: .5rem; color: var(--ink); font-weight: 600; }
.error summary b { color: var(--bad); }
pre { max-height: 36rem; margin: 0; padding: .8rem 1rem; overflow: auto; border-top: 1px solid var(--line);
  font: .82rem/1.5 ui-monospace, monospace; }
img { display: block; max-width: 100%; margin-top: .5rem; }
.note { margin: .8rem 0; color: var(--dim); font-size: .8rem; text-align: center; }
:target { outline: 2px solid var(--accent); }
`;

const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;', "'": '&#39;' };

function escaped(text: string): string {
  return forTerminal(text).replace(/[&<>"']/g, (character) => ENTITIES[character] as string);
}

/** Leaves any other text as it is. */
function plainTime(text: string): string {
  return text.replace(/^(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(?:\.\d+)?Z$/, '$1 $2 UTC');
}

function render({ kind, label, seq, ts, text, images }: Passage, id: string): string {
  if (kind === 'note') return `<p class="note"${id}><b>${escaped(label)}</b> ${escaped(text)}</p>\n`;
  const pictures = images.map((url) => `<img alt="An image from the session" src="${escaped(url)}">`).join('');
  if (kind === 'user' || kind === 'assistant') {
    const heading = `<h2>${escaped(label)} <a href="#seq-${seq}">${escaped(plainTime(ts))}</a></h2>`;
    return `<article class="${kind}"${id}>${heading}<div dir="auto">${escaped(text)}</div>${pictures}</article>\n`;
  }
  const summary = `<summary><b>${escaped(label)}</b> ${escaped(oneLine(truncate(text, 160)))}</summary>`;
  // A browser drops the line break that follows <pre>, so the text keeps its own.
  return `<details class="${kind}"${id}>${summary}<pre>\n${escaped(text)}</pre>${pictures}</details>\n`;
}

/** One page with no script, whose policy also forbids it to load anything. */
export function createHtml(): Layout {
  let lastSeq = 0;
  return {
    open: (title, facts) => `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${escaped(title)}</title>
<style>${STYLE}</style>
</head>
<body>
<h1>${escaped(title)}</h1>
<dl>${facts.map(([name, value]) => `<div><dt>${name}</dt><dd>${escaped(plainTime(value))}</dd></div>`).join('')}</dl>
<main>
`,
    passage: (passage) => {
      const id = passage.seq === lastSeq ? '' : ` id="seq-${passage.seq}"`;
      lastSeq = passage.seq;
      return render(passage, id);
    },
    close: '</main>\n</body>\n</html>\n',
  };
}
