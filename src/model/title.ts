import { fieldsOf } from '../util/objects.js';
import { type Content, textOf } from './events.js';
import { truncate } from './names.js';

const TITLE_CHARACTERS = 60;
/** The programs that write as the user. Anywhere else, input that is nothing but markup is the person's own. */
const CLIENTS: unknown[] = ['claude-code', 'claude-agent-sdk', 'codex', 'cursor', 'gemini-cli'];
/** A client's tags have a `_` or a `-` in their names, as those of HTML do not, but for a few. */
const OPENING_TAG = /^<([a-z][a-z0-9]*[_-][\w-]*|skill|timestamp|rules)(?: [^<>\n]{0,500})?>/;
/** Whole texts that a client writes. */
const NOTICE =
  /^(?:Caveat: The messages below|\[Request interrupted|# AGENTS\.md instructions|<image(?: name=[^>]*)?>$|<\/image>$)/;
/** Codex's editor plug-ins put the open files ahead of this heading. */
const REQUEST_HEADING = /^## My request(?: for Codex)?:/m;
/** The commands with an argument that Claude Code carries out by itself. */
const SETTING =
  /^\/(?:add-dir|clear|compact|config|effort|login|mcp|model|permissions|plugin|rename|resume|theme)(?: |$)/;

function inside(text: string, tag: string): string | undefined {
  const start = text.indexOf(`<${tag}>`);
  const end = start < 0 ? -1 : text.indexOf(`</${tag}>`, start);
  return end < 0 ? undefined : text.slice(start + tag.length + 2, end).trim();
}

/** The slash command that was typed, if the text is Claude Code's record of one. */
export function commandIn(text: string): string | undefined {
  const name = text.startsWith('<command-') ? inside(text, 'command-name') : undefined;
  return name && `${name} ${inside(text, 'command-args') ?? ''}`.trim();
}

/** What the person typed, of one text of their message. */
function typedIn(whole: string): string {
  let text = whole.trim();
  for (let tag = OPENING_TAG.exec(text); tag; tag = OPENING_TAG.exec(text)) {
    const [opening, name] = tag;
    const command = commandIn(text);
    // A command that becomes a prompt is recorded with its message first.
    if (command) return name === 'command-message' || (command.includes(' ') && !SETTING.test(command)) ? command : '';
    const end = text.indexOf(`</${name}>`);
    if (end < 0) break;
    const content = text.slice(opening.length, end).trim();
    if (name === 'user_query') return content;
    if (name === 'bash-input') return `! ${content}`;
    const rest = text.slice(end + `</${name}>`.length);
    // Markup that a sentence goes on from is what the person asks about.
    if (/^ +[^\s<]/.test(rest) && !/^(?:system-|ide_)/.test(name ?? '')) break;
    text = rest.trimStart();
  }
  const heading = text.startsWith('# ') ? REQUEST_HEADING.exec(text) : null;
  if (heading) return text.slice(heading.index + heading[0].length).trim();
  if (NOTICE.test(text)) return '';
  return text.length === whole.trim().length ? whole : text;
}

export function cutTitle(text: string): string {
  return truncate(text, TITLE_CHARACTERS);
}

/** The start of what the person typed, whatever the client put in front. Empty if they typed none of it. */
export function titleOfInput(event: { content: Content; [field: string]: unknown }): string {
  const { content, sidechain, imported, by } = event;
  if (sidechain === true) return '';
  const texts = typeof content === 'string' ? [content] : content.map((block) => textOf([block]));
  const typed = texts.map(typedIn).filter(Boolean).join('\n');
  return cutTitle(typed || CLIENTS.includes(by ?? fieldsOf(imported).format) ? typed : textOf(content));
}
