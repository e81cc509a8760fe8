import { count, oneLine } from '../output.js';
import type { Heard } from './fleet.js';
import type { Job } from './protocol.js';

const STYLES = { plain: 0, bold: 1, faint: 2, bad: 31, good: 32, notice: 33 };
export type Style = keyof typeof STYLES;

/** Tells what happens as it happens. It follows one session closely, and the others only when they change hands. */
export class Narrator {
  readonly #stream: NodeJS.WriteStream;
  readonly #lead: Job;
  #toldStage = -1;

  constructor(stream: NodeJS.WriteStream, lead: Job) {
    this.#stream = stream;
    this.#lead = lead;
  }

  line(text = '', style: Style = 'plain'): void {
    const coloured = style !== 'plain' && this.#stream.isTTY && !process.env.NO_COLOR;
    const safe = oneLine(text);
    this.#stream.write(coloured ? `\x1b[${STYLES[style]}m${safe}\x1b[0m\n` : `${safe}\n`);
  }

  heading(text: string): void {
    this.line();
    this.line(text, 'bold');
  }

  say(who: string, text: string, style?: Style): void {
    this.line(`${process.uptime().toFixed(1).padStart(6)}s  ${who.padEnd(6)}  ${text}`, style);
  }

  hear(news: Heard): void {
    if (news.type === 'reply') return;
    const { host, session } = news;
    const { file, stops, session: lead } = this.#lead;
    if (news.type === 'took' && news.reason !== 'acquire') {
      const how = news.reason === 'takeover' ? `takes over ${session} from ${news.fromHost}` : `now owns ${session}`;
      const text = `${how} (version ${news.ownerVersion}), and goes on from ${file ? 'event' : 'step'} ${count(news.position + 1)}`;
      this.say(host, text, session === lead ? 'good' : 'faint');
    }
    if (news.type === 'turn') this.say(host, `  ${news.note}`, 'faint');
    if (session !== lead) return;
    if (news.type === 'told' && news.note) this.say(host, `  ${news.note}`, 'faint');
    if (news.type === 'reached' && file && this.#toldStage < news.stage) {
      this.#toldStage = news.stage;
      const done = `${count(stops[news.stage] ?? 0)} of ${count(stops.at(-1) ?? 0, 'event')}`;
      this.say(host, `  has replayed ${session} up to ${done}`, 'faint');
    }
  }
}
