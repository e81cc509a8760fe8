import { getSessionMessages } from '@anthropic-ai/claude-agent-sdk';
import fc from 'fast-check';

export const sessionId = '11111111-2222-4333-8444-555555555555';
const textBlock = (text) => ({ type: 'text', text });

/** Writes rows as Claude Code does. */
export class History {
  rows = [];
  /** The rows that the program has in memory. */
  chain = [];
  count = 0;

  write(fields, parent = this.chain.at(-1)) {
    const n = ++this.count;
    const uuid = `00000000-0000-4000-8000-${String(n).padStart(12, '0')}`;
    const timestamp = new Date(1.78e12 + n * 1000).toISOString();
    const row = { parentUuid: parent?.uuid ?? null, isSidechain: false, uuid, sessionId, timestamp, ...fields };
    this.rows.push(row);
    return row;
  }

  add(fields, parent?) {
    this.chain.push(this.write(fields, parent));
    return this.chain.at(-1);
  }

  user = (content = `prompt ${this.count}`, more = {}) => ({
    type: 'user',
    message: { role: 'user', content },
    ...more,
  });
  block = (block, id = `msg_${this.count}`) => ({
    type: 'assistant',
    message: { id, role: 'assistant', content: [block], usage: { input_tokens: 10, output_tokens: 1 } },
  });
  result = (call) => {
    const { id } = call.message.content[0];
    const content = [{ type: 'tool_result', tool_use_id: id, content: `result of ${id} `.repeat(12) }];
    return this.user(content, { sourceToolAssistantUUID: call.uuid });
  };

  prompt = (text?) => this.add(this.user(text));
  reply = (text = `reply ${this.count}`) => this.add(this.block(textBlock(text)));
  meta = () => this.add(this.user(`meta ${this.count}`, { isMeta: true }));
  peer = () => this.add(this.user(`peer ${this.count}`, { isMeta: true, origin: { kind: 'peer' } }));
  note = () => this.add({ type: 'system', subtype: 'turn_duration' });
  progress = (n) => (n % 2 ? this.add({ type: 'progress' }) : this.write({ type: 'progress' }));
  aside = () => this.write(this.user(`aside ${this.count}`, { isSidechain: true }), null);
  interrupt = () => this.add(this.user([textBlock('[Request interrupted by user]')]));
  call = (id?) => this.add(this.block({ type: 'tool_use', id: `toolu_${this.count}`, name: 'run', input: {} }, id));

  /** One to three calls of one response, whose results come in either order, some under a hook's row. */
  tools(n) {
    const id = `msg_${this.count}`;
    const calls = Array.from({ length: 1 + (n % 3) }, () => this.call(id));
    for (const call of n & 4 ? calls.reverse() : calls) {
      this.add(this.result(call), n & 8 ? this.write({ type: 'progress' }, call) : call);
    }
  }

  /** A result that is written once the next prompt has been. */
  lateResult() {
    const call = this.call();
    this.prompt();
    this.write(this.result(call), call);
  }

  /** A prompt typed during a tool. The queue may note that it was taken, or give it again as a row of its own. */
  queued(n = 0, prompt = `queued ${this.count}`) {
    const source = `source-${this.count}`;
    const attachment = { type: 'queued_command', prompt, source_uuid: source, isMeta: n % 5 === 1 || undefined };
    this.add({ type: 'attachment', attachment });
    if (n % 5 === 2) this.add(this.user(prompt, { uuid: source }));
    if (n % 5 === 3)
      this.rows.push({
        type: 'queue-operation',
        operation: 'remove',
        reason: 'absorbed_mid_turn',
        commandUuid: source,
      });
  }

  promptsAt = () => this.chain.flatMap((row, at) => (/^prompt/.test(row.message?.content) ? [at] : []));

  rewind(n = 0, text?) {
    const at = this.promptsAt().at(-1 - (n % 3));
    if (at !== undefined) this.chain.length = at;
    this.prompt(text);
  }

  clear() {
    this.chain = [];
    this.add(this.user('<local-command-caveat>Caveat</local-command-caveat>', { isMeta: true }));
    this.add(this.user('<command-name>/clear</command-name>'));
  }

  /** Writes a stretch of the file again, and may change what its prompts say. */
  rewrite(n) {
    for (const row of this.rows.slice(-1 - (n % 8)).filter(({ uuid }) => uuid)) {
      const edits = n & 8 && /^prompt/.test(row.message?.content);
      this.rows.push({ ...row, slug: 'again', ...(edits && this.user(`${row.message.content} edited`)) });
    }
  }

  /** Keeps nothing, or the last prompt and what followed: as a segment, or as a list. */
  compact(n = 0) {
    const kept = n % 3 === 0 ? [] : this.chain.slice(this.promptsAt().at(-1) ?? this.chain.length);
    this.chain = [];
    const boundary = this.add({ type: 'system', subtype: 'compact_boundary', compactMetadata: {} });
    const { uuid: anchorUuid } = this.add(this.user(`summary ${this.count}`, { isCompactSummary: true }));
    if (kept.length === 0) return;
    const uuids = kept.map(({ uuid }) => uuid);
    boundary.compactMetadata.preservedSegment = { anchorUuid, headUuid: uuids[0], tailUuid: uuids.at(-1) };
    if (n % 3 === 2) boundary.compactMetadata.preservedMessages = { anchorUuid, uuids };
    if (n & 4) this.chain.push(...kept);
  }
}

const ACTIONS =
  'prompt prompt reply reply tools tools meta peer note progress aside interrupt lateResult queued queued rewind clear rewrite compact compact';
const NUMBERED = ['tools', 'progress', 'queued', 'rewind', 'rewrite', 'compact'];

/** The rows of a session, cut off anywhere. */
export const histories = fc
  .tuple(
    fc.array(fc.tuple(fc.constantFrom(...ACTIONS.split(' ')), fc.nat(59)), { maxLength: 20, size: 'max' }),
    fc.nat(3),
  )
  .map(([actions, cut]) => {
    const history = new History();
    history.prompt();
    for (const [action, n] of actions) history[action](NUMBERED.includes(action) ? n : undefined);
    return history.rows.slice(0, Math.max(1, history.rows.length - cut));
  });

const partsOf = (messages) =>
  messages.flatMap(({ role, content }) =>
    (typeof content === 'string' ? [textBlock(content)] : content).flatMap((block) => {
      if (block.type === 'text') return block.text.trim() ? [`${role}: ${block.text}`] : [];
      if (block.type === 'tool_use') return [`call ${block.id}`];
      return block.type === 'tool_result' ? [`result ${block.tool_use_id}`] : [];
    }),
  );

/** The texts and calls of messages, in order. Then their results, which `messages()` moves up to their calls. */
export function saidIn(messages) {
  const parts = partsOf(messages);
  const isResult = (part) => part.startsWith('result ');
  return [...parts.filter((part) => !isResult(part)), ...parts.filter(isResult).sort()];
}

/** What the SDK reads in the rows, without the calls that have no result, as `unanswered: 'drop'` gives. */
export async function saidBySdk(rows) {
  const sessionStore = { load: async () => structuredClone(rows), append: async () => {} };
  const said = saidIn((await getSessionMessages(sessionId, { sessionStore })).map(({ message }) => message));
  const paired = (each) =>
    !/^(call|result) /.test(each) ||
    (said.includes(each.replace(/^\w+/, 'call')) && said.includes(each.replace(/^\w+/, 'result')));
  return said.filter(paired);
}
