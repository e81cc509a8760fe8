import type { ContentBlock } from '../../model/events.js';
import { fieldsOf } from '../../util/objects.js';
import type { Note } from './format.js';
import type { AnthropicMessage } from './types.js';

interface Draft {
  role: AnthropicMessage['role'];
  blocks: ContentBlock[];
  /** Whether its content is one string. */
  isText: boolean;
  note: Note;
}

const MAX_CACHE_MARKS = 4;

const isServerCall = ({ type }: ContentBlock): boolean => type === 'server_tool_use' || type === 'mcp_tool_use';
const isServerResult = ({ type }: ContentBlock): boolean => type.endsWith('_tool_result');
const callerOf = (block: ContentBlock): unknown => fieldsOf(block.caller).tool_id;

/** The assistant's messages between two inputs. */
function exchangesOf(drafts: Draft[]): Draft[][] {
  const exchanges: Draft[][] = [[]];
  for (const draft of drafts) {
    if (draft.role === 'assistant') exchanges.at(-1)?.push(draft);
    else if (draft.blocks[0]?.type !== 'tool_result') exchanges.push([]);
  }
  return exchanges;
}

/**
 * A tool that Anthropic runs needs its call, and its result before the next input. Only a call that the API can still
 * go on with may lack one: it is in the last response, or made a call that is.
 */
function pairServerTools(exchange: Draft[], isLast: boolean): void {
  const open = new Map<unknown, ContentBlock>();
  const kept = new Set<ContentBlock>();
  for (const block of exchange.flatMap(({ blocks }) => blocks)) {
    const call = isServerResult(block) ? open.get(block.tool_use_id) : undefined;
    if (isServerCall(block)) open.set(block.id, block);
    if (!call) continue;
    kept.add(call).add(block);
    open.delete(call.id);
  }
  for (const block of (isLast && exchange.at(-1)?.blocks) || []) {
    for (const call of [open.get(block.id), open.get(callerOf(block))]) if (call) kept.add(call);
  }

  const called = new Set<unknown>();
  for (const draft of exchange) {
    draft.blocks = draft.blocks.filter((block) => {
      if ((isServerCall(block) || isServerResult(block)) && !kept.has(block)) {
        draft.note('block_dropped');
        return false;
      }
      if (isServerCall(block)) called.add(block.id);
      if (callerOf(block) === undefined || called.has(callerOf(block))) return true;
      delete block.caller;
      draft.note('block_changed');
      return true;
    });
  }
}

/** A request has four marks at most, and none for an hour after one for five minutes. The last ones cover the most. */
function limitCacheMarks(drafts: Draft[]): void {
  let [count, hasLong] = [0, false];
  const limit = (block: ContentBlock, note: Note): void => {
    if (block.cache_control) {
      const isLong = fieldsOf(block.cache_control).ttl === '1h';
      if (count < MAX_CACHE_MARKS && (isLong || !hasLong)) [count, hasLong] = [count + 1, isLong];
      else {
        delete block.cache_control;
        note('block_changed');
      }
    }
    const inner = block.type === 'document' ? fieldsOf(block.source).content : block.content;
    if (!Array.isArray(inner) || !['tool_result', 'search_result', 'document'].includes(block.type)) return;
    for (const each of inner.toReversed()) limit(each, note);
  };
  for (const { blocks, note } of drafts.toReversed()) for (const block of blocks.toReversed()) limit(block, note);
}

/** Applies the API's rules about more than one block. It changes the blocks, which must not be the log's own. */
export function fitSequence(messages: { message: AnthropicMessage; note: Note }[]): AnthropicMessage[] {
  const all = messages.map(({ message: { role, content }, note }): Draft => {
    const isText = typeof content === 'string';
    return { role, isText, note, blocks: isText ? [{ type: 'text', text: content }] : (content as ContentBlock[]) };
  });
  const exchanges = exchangesOf(all);
  for (const exchange of exchanges) pairServerTools(exchange, exchange === exchanges.at(-1));
  for (const draft of all) dropLastThinking(draft.blocks, draft.note);
  const drafts = all.filter(({ blocks }) => blocks.length > 0);
  limitCacheMarks(drafts);

  // The model goes on from a last message of its own, which must not end in white space.
  const last = drafts.at(-1);
  const end = last?.role === 'assistant' ? last.blocks.at(-1) : undefined;
  if (typeof end?.text === 'string' && end.text !== end.text.trimEnd()) {
    end.text = end.text.trimEnd();
    last?.note('block_changed');
  }
  return drafts.map(
    ({ role, blocks, isText }) => ({ role, content: isText ? blocks[0]?.text : blocks }) as AnthropicMessage,
  );
}

/** A response that was cut off while thinking cannot be sent back. */
export function dropLastThinking(blocks: ContentBlock[], note: Note): void {
  while (blocks.at(-1)?.type.endsWith('thinking')) {
    blocks.pop();
    note('block_dropped');
  }
}
