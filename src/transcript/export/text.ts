import { forTerminal } from '../../util/terminal.js';
import { type Layout, oneLine } from './passages.js';

/** Content is indented, so it cannot pass for a heading. */
export const text: Layout = {
  open: (title, facts) =>
    forTerminal(`${[oneLine(title), ...facts.map(([name, value]) => `${name}: ${oneLine(value)}`)].join('\n')}\n`),
  passage: ({ kind, label, seq, ts, text: body }) => {
    const heading = oneLine(`[${seq}] ${ts} ${label} ${kind === 'note' ? body : ''}`);
    const lines = kind === 'note' ? '' : `${forTerminal(body).replace(/^(?=.)/gm, '    ')}\n`;
    return `\n${forTerminal(heading)}\n${lines}`;
  },
  close: '',
};
