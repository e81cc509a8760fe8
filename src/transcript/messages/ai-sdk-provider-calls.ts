import type { ContentBlock } from '../../model/events.js';
import { type Outcome, outcomeIn } from './results.js';

/** A tool that the provider ran within its response, as the AI SDK lists it. */
export interface ProviderCall {
  id: string;
  name: string;
  call: ContentBlock;
  result: ContentBlock;
  outcome: Outcome;
}

/** By its two blocks, each such call that has its result. */
export function providerCallsIn(blocks: ContentBlock[]): Map<ContentBlock, ProviderCall> {
  const open = new Map<unknown, ContentBlock>();
  const paired = new Map<ContentBlock, ProviderCall>();
  for (const block of blocks) {
    if (block.type === 'tool-call' && typeof block.toolName === 'string') open.set(block.toolCallId, block);
    const outcome = outcomeIn(block);
    const call = outcome && open.get(outcome.id);
    if (!outcome || !call) continue;
    const pair = { id: outcome.id, name: String(call.toolName), call, result: block, outcome };
    paired.set(call, pair).set(block, pair);
    open.delete(outcome.id);
  }
  return paired;
}
