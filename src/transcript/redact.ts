import { type Fields, mapStrings } from '../util/objects.js';
import { invalid } from '../util/validate.js';

/** What to redact beside the built-in kinds of secret. */
export interface RedactOptions {
  /** More secrets to replace, each with `[REDACTED:kind]`. Their running time is the caller's to mind. */
  patterns?: { kind: string; pattern: RegExp }[];
}

/** Gives the value with its secrets replaced. What holds none is shared, and the input is never changed. */
export type Redactor = <Value>(value: Value) => Value;

type Rule = (text: string) => string;

const SECRET_NAME = /^[A-Z0-9_]*(?:KEY|TOKEN|SECRET|PASSWORD|PWD)$/;
const MARKER = /^\[REDACTED:[^\]]*\]$/;
const OPAQUE_BLOCKS: unknown[] = ['base64', 'redacted_thinking', 'image'];
const BASE64 = /^(?:data:[\w/+.-]{1,100};base64,)?[\w+/=-]*$/;

const marker = (kind: string): string => `[REDACTED:${kind}]`;

/** `kept` stays in the text, and `secret` after it goes. */
function rule(kind: string, secret: string, kept = '', flags = ''): Rule {
  const pattern = new RegExp(`(${kept})(?:${secret})`, `g${flags}`);
  return (text) =>
    text.replace(pattern, (match: string, lead: string) =>
      MARKER.test(match.slice(lead.length)) ? match : lead + marker(kind),
    );
}

// Time is linear because each open-ended run either cannot fail once entered, or cannot hold the start of another
// attempt. Runs are spelled `x{20}x*`, which V8 matches without a backtracking stack, unlike `x{20,}`.
function builtInRules(): Rule[] {
  const run = (set: string, least: number): string => `[${set}]{${least}}[${set}]*`;
  const [word, alnum] = [String.raw`\w-`, 'A-Za-z0-9'];
  // A prefix that begins a word, also after an escape such as `\n`, `%3D` or a colour code.
  const start = (prefix: string, set = alnum): string =>
    String.raw`${prefix}(?<=(?:^|[^${set}]|\\[nrt]|%[0-9A-F]{2}|\[[\d;]{1,12}m)${prefix})`;
  const pem = (edge: string): string => `${edge} [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----`;
  const assigned = String.raw`(?:KEY|TOKEN|SECRET|PASSWORD|PWD)\\?["']?\]?[ \t]{0,32}(?::=|=(?![=>])|:(?![:=]))[ \t]{0,32}`;
  return [
    rule('private_key', String.raw`${pem('-----BEGIN')}(?:(?=([^]*?-----))\2${pem('END')}|[\w+/=\s\\]*)`),
    rule('anthropic', `sk-ant-${run(word, 16)}`),
    rule('openai', `${start('sk-')}${run(word, 20)}`),
    rule('github', `gh[pousr]_${run(alnum, 30)}|github_pat_${run(word, 22)}`),
    rule('gitlab', `gl(?:pat|ptt|dt|rt|cbt|oas)-${run(word, 20)}`),
    rule('npm', `npm_${run(alnum, 36)}`),
    rule('aws', `${start('A[KS]IA')}${run('A-Z0-9', 16)}`),
    rule('aws', run('A-Za-z0-9/+', 40), String.raw`secret_?access_?key[\\"' \t]{0,8}[=:][\\"' \t]{0,8}`, 'i'),
    rule('google', String.raw`AIza${run(word, 35)}|GOCSPX-${run(word, 20)}|ya29\.${run(word, 20)}`),
    rule('slack', String.raw`(?:xox[abeoprs]|xapp)-${run(word, 10)}|hooks\.slack\.com/services/${run('\\w/', 20)}`),
    rule('stripe', `[sr]k_(?:live|test)_${run(alnum, 16)}|whsec_${run(alnum, 24)}`),
    rule('twilio', `${start('(?:SK|AC)')}[0-9a-fA-F]{32}(?![${alnum}])`),
    rule('telegram', String.raw`(?<!\d)\d{8,12}:(?:AA${run(word, 30)}|[\w-]{35}(?![\w-]))`),
    rule('huggingface', `${start('hf_')}${run(alnum, 30)}`),
    rule('jwt', String.raw`${start('eyJ', word)}${run(word, 4)}\.${run(word, 2)}\.[\w-]*`),
    // A plain word after "bearer" is prose.
    rule(
      'bearer',
      String.raw`(?![a-z]{1,19}\.?(?![\w.~+/=-]))${run('\\w.~+/=-', 8)}`,
      String.raw`bearer[ \t]{1,8}`,
      'i',
    ),
    rule('password', String.raw`(?!\d{1,5}[?#,])[^\s/"<>]+(?=@)`, String.raw`://[^\s:/"[]*:`),
    rule('env', String.raw`[^"\n]+(?:(?<=\\)"[^"\n]*){0,16}`, `${assigned}"`),
    rule('env', String.raw`[^'\n]+`, `${assigned}'`),
    rule('env', String.raw`[^"\n]*[^"\\\n]`, String.raw`${assigned}\\"`),
    rule('env', String.raw`(?!\\")[^\s"']+`, assigned),
  ];
}

function customRule(custom: { kind: string; pattern: RegExp }, index: number): Rule {
  if (typeof custom?.kind !== 'string' || !(custom.pattern instanceof RegExp)) {
    throw invalid(`patterns[${index}]`, 'expected { kind: string, pattern: RegExp }');
  }
  const pattern = new RegExp(custom.pattern.source, `${custom.pattern.flags.replace(/[gy]/g, '')}g`);
  return (text) => text.replace(pattern, (match) => (match === '' ? '' : marker(custom.kind)));
}

/** Signatures, encrypted reasoning and media: a chance match would ruin them, and they hide no readable secret. */
function isOpaque(text: string, key: string, parent: Fields): boolean {
  const isMedia = 'mimeType' in parent || 'media_type' in parent || 'mediaType' in parent;
  const isOpaquePlace =
    text.startsWith('data:') ||
    /^(?:encrypted_?(?:content|index)|thought_?signature|base64|b64_json)$/i.test(key) ||
    (key === 'signature' && (parent.type === 'thinking' || parent.type === 'reasoning')) ||
    (key === 'data' && parent.type !== 'text' && (isMedia || OPAQUE_BLOCKS.includes(parent.type)));
  return isOpaquePlace && BASE64.test(text);
}

export function createRedactor({ patterns = [] }: RedactOptions = {}): Redactor {
  const builtIn = builtInRules();
  const custom = patterns.map(customRule);
  const redactText = (text: string, key: string, parent: Fields): string => {
    // Folds go by types, so a broad custom pattern must not reach them.
    if (key === 'type' && /^[a-z_.-]{1,32}$/.test(text)) return text;
    if (text === '' || isOpaque(text, key, parent)) return text;
    let redacted = text;
    for (const apply of builtIn) redacted = apply(redacted);
    for (const apply of custom) redacted = apply(redacted);
    return SECRET_NAME.test(key) && !MARKER.test(redacted) ? marker('env') : redacted;
  };
  return (value) => mapStrings(value, redactText);
}
