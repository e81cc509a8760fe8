import { setTimeout as sleep } from 'node:timers/promises';
import { joinFleet } from '../local-fleet.mjs';
import { createAgent } from './agent.mjs';

const PLAN = `# Fix login

## Reproduce
Read [pasted #1]

## Patch
Edit [file:cookie.js]

## Verify
Run the tests
`;

// Scripted, so that no API key is needed. On a slow host one step hangs, which is when the host gets killed.
const model = {
  plan: () => ({
    markdown: PLAN,
    todos: ['reproduce', 'patch', 'verify'].map((id) => ({ id, content: id, status: 'pending' })),
    queue: [{ content: 'Write the changelog from [pasted #1]' }],
  }),
  async work(blocks, signal) {
    const prompt = blocks.map(({ text }) => text).join('');
    if (process.argv.includes('--slow') && prompt.includes('Patch')) await sleep(600_000, undefined, { signal });
    return `Did: ${prompt.replace(/\s+/g, ' ')}`;
  },
};

const { baton, say } = await joinFleet();
baton.serve({ pool: 'planners', ttlMs: 3_000 }, createAgent(model, say));
